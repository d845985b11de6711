hunch_module(text hunch_base hunch_gguf hunch_grammar nlohmann_json::nlohmann_json PkgConfig::hunch_utf8proc)
set_source_files_properties(chat/images.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
