hunch_tests(engine hunch_engine hunch_models hunch_backends)
# Compiled here, since their own library would bring the whole API with it.
target_sources(engine_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/bench/simulated_ring.cc
                                    ${PROJECT_SOURCE_DIR}/src/bench/simulated_tcp.cc)
