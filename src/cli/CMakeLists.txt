# CLI11 compiles slowly, so the files that use it are one batch of the build.
file(GLOB flag_sources CONFIGURE_DEPENDS flags/*.cc)
add_library(hunch_flags OBJECT ${flag_sources})
target_compile_definitions(hunch_flags PUBLIC HUNCH_VERSION="${PROJECT_VERSION}")
target_compile_options(hunch_flags PRIVATE -Og)
target_link_libraries(hunch_flags PRIVATE hunch::hunch CLI11::CLI11)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${flag_sources})
add_executable(hunch ${sources})
target_compile_options(hunch PRIVATE ${HUNCH_COLD_CODE})
target_link_libraries(hunch PRIVATE hunch_flags hunch::hunch hunch_server Boost::headers CURL::libcurl
  nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::libedit)
if(TARGET hunch_ggml)
  add_dependencies(hunch hunch_ggml)
endif()
