hunch_module(bench hunch_api nlohmann_json::nlohmann_json)
target_compile_options(hunch_bench PRIVATE ${HUNCH_COLD_CODE})
