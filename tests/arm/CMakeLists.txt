# The back ends and their tests alone, for a cross build (./dev arm). They need only libraries that come as headers or
# sources, so the machine needs no packages of a second architecture.
cmake_minimum_required(VERSION 3.22)
project(hunch_backends LANGUAGES CXX)
get_filename_component(HUNCH_ROOT ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)
include(${HUNCH_ROOT}/cmake/compiler.cmake)
include(${HUNCH_ROOT}/cmake/modules.cmake)

find_package(Threads REQUIRED)
add_library(fmt::fmt INTERFACE IMPORTED)
set_target_properties(fmt::fmt PROPERTIES INTERFACE_COMPILE_DEFINITIONS FMT_HEADER_ONLY)
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
foreach(folder base gguf graph models backends)
  add_subdirectory(${HUNCH_ROOT}/src/${folder} src/${folder})
endforeach()

set(google /usr/src/googletest)
add_library(google_test STATIC ${google}/googletest/src/gtest-all.cc ${google}/googlemock/src/gmock-all.cc
  ${google}/googletest/src/gtest_main.cc)
target_include_directories(google_test SYSTEM PRIVATE ${google}/googletest ${google}/googlemock)
target_compile_options(google_test PRIVATE -O0 -w)

file(GLOB sources CONFIGURE_DEPENDS ../backends/*_test.cc)
add_executable(backends_tests ${sources} ../support/families.cc ../support/files.cc ../support/random_blocks.cc
  ../support/random_model.cc
  ${HUNCH_ROOT}/src/text/tokenizer/byte_spelling.cc)
target_include_directories(backends_tests PRIVATE ..)
target_compile_definitions(backends_tests PRIVATE HUNCH_SOURCE_DIR="${HUNCH_ROOT}" HUNCH_EXPECTS_NEON)
target_compile_options(backends_tests PRIVATE -O1)
target_link_libraries(backends_tests PRIVATE hunch_backends hunch_models google_test)

enable_testing()
foreach(shard 0 1)
  add_test(NAME backends_${shard} COMMAND backends_tests --gtest_brief=1)
  set_tests_properties(backends_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
endforeach()
