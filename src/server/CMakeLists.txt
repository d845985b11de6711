# Part of the program, not of the installed library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(hunch_server STATIC ${sources})
target_compile_options(hunch_server PRIVATE ${HUNCH_COLD_CODE})
target_compile_definitions(hunch_server PRIVATE HUNCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(hunch_server PUBLIC hunch::hunch nlohmann_json::nlohmann_json
  PRIVATE Boost::headers OpenSSL::Crypto)
set_source_files_properties(http/transport.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # It configures Boost.
set_source_files_properties(memory/meter.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2) # operator new

set(page ${CMAKE_CURRENT_LIST_DIR}/page)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/web/*)
add_custom_command(OUTPUT ${embedded} DEPENDS ${page}/embed.cmake ${page}/web ${page_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page}/web -DOUTPUT=${embedded} -P ${page}/embed.cmake
  COMMENT "Embedding the web page")
# A target of its own, or the server's sources would wait for every library that it links.
add_library(hunch_page STATIC ${embedded})
target_include_directories(hunch_page PRIVATE ${CMAKE_CURRENT_LIST_DIR}/..)
target_link_libraries(hunch_server PRIVATE hunch_page)
