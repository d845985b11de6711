add_executable(lockstep lockstep.cc)
target_link_libraries(lockstep PRIVATE hunch::hunch nlohmann_json::nlohmann_json)
