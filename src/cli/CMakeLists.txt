file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(hunch ${sources})
target_compile_definitions(hunch PRIVATE HUNCH_VERSION="${PROJECT_VERSION}")
target_compile_options(hunch PRIVATE -O1) # Nothing here is hot, and its libraries compile slowly.
target_link_libraries(hunch PRIVATE hunch::hunch hunch_server Boost::headers CLI11::CLI11 CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::libedit)
install(TARGETS hunch)
