hunch_module(text hunch_base hunch_gguf nlohmann_json::nlohmann_json)
