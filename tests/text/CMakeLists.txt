hunch_tests(text hunch_text nlohmann_json::nlohmann_json)
