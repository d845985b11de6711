find_package(GTest REQUIRED)

add_library(test_support STATIC support/families.cc support/files.cc support/random_blocks.cc support/random_model.cc)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE HUNCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC hunch_text GTest::gtest GTest::gmock)

add_executable(write_random_model support/write_random_model.cc)
set_target_properties(write_random_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(write_random_model PRIVATE test_support)

add_executable(scripted_server support/scripted_server.cc)
set_target_properties(scripted_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(scripted_server PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(scripted_server PRIVATE -O0)
target_link_libraries(scripted_server PRIVATE hunch_server)

add_executable(chat_ids support/chat_ids.cc)
set_target_properties(chat_ids PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(chat_ids PRIVATE hunch_api)

add_executable(encode_tile support/encode_tile.cc)
set_target_properties(encode_tile PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(encode_tile PRIVATE hunch_api)

add_custom_target(test_programs)
if(TARGET hunch_ggml)
  add_library(fake_gpu MODULE support/fake_gpu.cc)
  set_target_properties(fake_gpu PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_definitions(fake_gpu PRIVATE HUNCH_GGML_MODULE="$<TARGET_FILE:hunch_ggml>")
  target_link_libraries(fake_gpu PRIVATE hunch_backends ${CMAKE_DL_LIBS})
  add_dependencies(fake_gpu hunch_ggml)
  add_dependencies(test_programs fake_gpu)
endif()
hunch_link_modules_into(${PROJECT_BINARY_DIR}/tests)

# hunch_tests(NAME LIBRARY...) builds every .cc file below the current folder as the test program NAME_tests.
function(hunch_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_tests ${sources})
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name}_tests PRIVATE ${HUNCH_COLD_CODE})
  target_link_libraries(${name}_tests PRIVATE test_support GTest::gtest_main ${ARGN})
  add_dependencies(test_programs ${name}_tests)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
endfunction()

foreach(folder base gguf grammar image text hub backends sampling speculate pipelining engine runtime teach ring api server)
  add_subdirectory(${folder})
endforeach()
if(ggml_FOUND OR NOT HUNCH_SANITIZE) # Without ggml, the sanitizers see all of its code through backends_tests.
  add_subdirectory(conformance)
endif()

# Compiled here for the warnings and for clang-tidy. The project in fuzz/ links them with libFuzzer.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
add_library(fuzz_objects OBJECT ${fuzz_sources})
set_target_properties(fuzz_objects PROPERTIES UNITY_BUILD OFF) # Each file is a program.
include(fuzz/json_words.cmake)
target_include_directories(fuzz_objects PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/words)
target_link_libraries(fuzz_objects PRIVATE hunch_hub hunch_image hunch_ring hunch_text)
