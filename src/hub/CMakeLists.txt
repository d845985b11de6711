hunch_module(hub hunch_gguf nlohmann_json::nlohmann_json CURL::libcurl OpenSSL::Crypto)
set_source_files_properties(convert/adapter.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
