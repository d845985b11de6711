hunch_module(grammar hunch_base nlohmann_json::nlohmann_json PkgConfig::hunch_utf8proc)
