hunch_module(teach hunch_api nlohmann_json::nlohmann_json)
