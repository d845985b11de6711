add_executable(lockstep lockstep.cc)
target_link_libraries(lockstep PRIVATE hunch::hunch nlohmann_json::nlohmann_json)

add_executable(tokenizer_probe tokenizer_probe.cc)
target_link_libraries(tokenizer_probe PRIVATE hunch_hub hunch_text)

add_executable(tree_growth tree_growth.cc)
target_link_libraries(tree_growth PRIVATE hunch_speculate)

# It runs from beside the conformance suite, here as in the archive of `./dev gpu-kit`.
set(kit_folder ${PROJECT_BINARY_DIR}/tests)
file(MAKE_DIRECTORY ${kit_folder}/outlines)
foreach(shape qwen3-8b qwen3-4b qwen3-0.6b qwen3-small)
  list(APPEND outlines ${kit_folder}/outlines/${shape})
  add_custom_command(OUTPUT ${kit_folder}/outlines/${shape} DEPENDS random_model.py
    COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/random_model.py --outline ${shape} ${kit_folder}/outlines/${shape})
endforeach()
file(GLOB kit_sources CONFIGURE_DEPENDS gpu_kit/*.cc)
add_executable(gpu_kit ${kit_sources} ${outlines})
set_target_properties(gpu_kit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${kit_folder})
target_compile_definitions(gpu_kit PRIVATE HUNCH_MODULE_VERSION="${HUNCH_MODULE_VERSION}")
target_compile_options(gpu_kit PRIVATE -Og)
target_link_libraries(gpu_kit PRIVATE hunch::hunch CLI11::CLI11 nlohmann_json::nlohmann_json)
