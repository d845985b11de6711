# Part of the program, not of the installed library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(hunch_server STATIC ${sources})
target_compile_options(hunch_server PRIVATE -O1) # Nothing here is hot, and its libraries compile slowly.
target_compile_definitions(hunch_server PRIVATE HUNCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(hunch_server PUBLIC hunch::hunch nlohmann_json::nlohmann_json
  PRIVATE Boost::headers OpenSSL::Crypto PkgConfig::prometheus)
