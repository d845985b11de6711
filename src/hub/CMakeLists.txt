hunch_module(hub hunch_gguf nlohmann_json::nlohmann_json CURL::libcurl OpenSSL::Crypto)
