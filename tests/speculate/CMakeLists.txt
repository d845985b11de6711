hunch_tests(speculate hunch_speculate nlohmann_json::nlohmann_json)
