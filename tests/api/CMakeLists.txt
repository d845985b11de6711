hunch_tests(api hunch_api nlohmann_json::nlohmann_json)
