hunch_module(teach hunch_base nlohmann_json::nlohmann_json)
