hunch_tests(api hunch::hunch nlohmann_json::nlohmann_json)
