add_executable(lockstep lockstep.cc)
target_link_libraries(lockstep PRIVATE hunch::hunch nlohmann_json::nlohmann_json)

add_executable(tokenizer_probe tokenizer_probe.cc)
target_link_libraries(tokenizer_probe PRIVATE hunch_hub hunch_text)

add_executable(tree_growth tree_growth.cc)
target_link_libraries(tree_growth PRIVATE hunch_speculate)
