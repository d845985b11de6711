# The readers of untrusted input under libFuzzer, AddressSanitizer and UndefinedBehaviorSanitizer (./dev fuzz).
cmake_minimum_required(VERSION 3.22)
project(hunch_fuzzers LANGUAGES CXX)
get_filename_component(HUNCH_ROOT ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)
set(CMAKE_BUILD_TYPE None)
set(HUNCH_SANITIZE ON)
set(HUNCH_STAGES ON)
include(${HUNCH_ROOT}/cmake/compiler.cmake)
include(${HUNCH_ROOT}/cmake/dependencies.cmake)
include(${HUNCH_ROOT}/cmake/modules.cmake)

# The library's own checks see an index past a size that is still within the allocation.
add_compile_options(-O1 -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
foreach(folder base gguf grammar image text)
  add_subdirectory(${HUNCH_ROOT}/src/${folder} src/${folder})
endforeach()

# The rest of the hub module would more than double the build.
set(hub ${HUNCH_ROOT}/src/hub)
add_library(hub_readers STATIC ${hub}/files.cc ${hub}/json.cc ${hub}/convert/safetensors.cc
  ${hub}/convert/protobuf.cc ${hub}/convert/sentencepiece_model.cc)
target_link_libraries(hub_readers PUBLIC hunch_gguf nlohmann_json::nlohmann_json)

set(server ${HUNCH_ROOT}/src/server)
add_library(http_reader STATIC EXCLUDE_FROM_ALL ${server}/json.cc ${server}/refusal.cc ${server}/http/syntax.cc)
target_link_libraries(http_reader PUBLIC hunch_base Boost::headers nlohmann_json::nlohmann_json)

# Only the fuzzer of requests needs the whole program.
foreach(folder hub graph models backends sampling speculate distributed engine api teach bench server)
  add_subdirectory(${HUNCH_ROOT}/src/${folder} src/${folder} EXCLUDE_FROM_ALL)
endforeach()
add_library(server_with_model STATIC EXCLUDE_FROM_ALL ../support/random_blocks.cc ../support/random_model.cc)
target_include_directories(server_with_model PRIVATE ..)
target_link_libraries(server_with_model PUBLIC hunch_server)

# A stage without gRPC, and with only the portable kernels.
set(src ${HUNCH_ROOT}/src)
file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS ${src}/backends/*.cc)
list(FILTER backend_sources EXCLUDE REGEX "/kernels/(avx|neon)|/ggml/|/(registry|cpu_type|dispatch).cc$")
add_library(stage_with_model STATIC EXCLUDE_FROM_ALL ${backend_sources} ../support/random_blocks.cc
  ../support/random_model.cc ${src}/text/tokenizer/byte_spelling.cc ${PROJECT_BINARY_DIR}/generated/stage.pb.cc)
foreach(name executor fetcher identity join layers pass_sender session signature wire)
  target_sources(stage_with_model PRIVATE ${src}/distributed/ring/${name}.cc)
endforeach()
set_source_files_properties(${PROJECT_BINARY_DIR}/generated/stage.pb.cc PROPERTIES GENERATED ON COMPILE_OPTIONS -w)
add_dependencies(stage_with_model hunch_ring_messages)
target_include_directories(stage_with_model PRIVATE ..)
target_include_directories(stage_with_model SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(stage_with_model PUBLIC hunch_models hunch_planner OpenSSL::Crypto PkgConfig::hunch_protobuf)

# NAME_fuzzer links NAME_library, or else the text module.
set(gguf_library hunch_gguf)
set(http_library http_reader)
set(image_library hunch_image)
set(request_library server_with_model)
set(stage_library stage_with_model)
set(grammar_library hunch_grammar)
set(safetensors_library hub_readers)
set(sentencepiece_library hub_readers)

include_directories(..)
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source ${sources})
  get_filename_component(target ${source} NAME_WE)
  string(REPLACE _fuzzer _library library ${target})
  if(NOT DEFINED ${library})
    set(${library} hunch_text)
  endif()
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE ${${library}})
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(write_seeds write_seeds.cc)
target_link_libraries(write_seeds PRIVATE hunch_text)
