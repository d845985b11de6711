hunch_tests(teach hunch_teach nlohmann_json::nlohmann_json)
