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

# For the fuzzers that run a model. None opens a socket, so gRPC is left out.
foreach(folder hub graph models backends sampling speculate distributed/pipelining distributed/planner distributed/ring
    engine api server)
  add_subdirectory(${HUNCH_ROOT}/src/${folder} src/${folder} EXCLUDE_FROM_ALL)
endforeach()
add_library(hunch_teach INTERFACE)
add_library(hunch_bench INTERFACE)
add_library(hunch_grpc_loader STATIC EXCLUDE_FROM_ALL ${HUNCH_ROOT}/src/distributed/grpc/module_loader.cc)
target_link_libraries(hunch_grpc_loader PUBLIC hunch_base)
add_library(random_models STATIC EXCLUDE_FROM_ALL ../support/families.cc ../support/random_blocks.cc
  ../support/random_model.cc)
target_include_directories(random_models PRIVATE ..)
target_link_libraries(random_models PUBLIC hunch_text hunch_models)

# What reads no fuzzer's input is built plainly, which takes a third of the time.
set(plainly -O0 -g0 -fno-sanitize=all)
file(GLOB transfers CONFIGURE_DEPENDS ${hub}/convert/*.cc ${hub}/download/*.cc)
file(GLOB tuned_kernels CONFIGURE_DEPENDS ${HUNCH_ROOT}/src/backends/cpu/kernels/avx*/*.cc)
set_source_files_properties(${transfers} TARGET_DIRECTORY hunch_hub PROPERTIES HEADER_FILE_ONLY ON)
set_property(SOURCE ${tuned_kernels} TARGET_DIRECTORY hunch_backends APPEND PROPERTY COMPILE_OPTIONS ${plainly})
add_library(hub_transfers STATIC EXCLUDE_FROM_ALL ${transfers})
target_link_libraries(hub_transfers PUBLIC hunch_hub)
target_link_libraries(hunch_hub PUBLIC hub_transfers)
set_property(TARGET hunch_hub PROPERTY LINK_INTERFACE_MULTIPLICITY 4)
foreach(target hub_transfers hunch_pipelining hunch_speculate hunch_engine random_models)
  target_compile_options(${target} PRIVATE ${plainly})
endforeach()
target_compile_options(hunch_api PRIVATE -O0)

# NAME_fuzzer links NAME_library, or else the text module.
set(gguf_library hunch_gguf)
set(http_library http_reader)
set(image_library hunch_image ZLIB::ZLIB)
set(request_library hunch_server random_models)
set(stage_library hunch_ring random_models)
set(layers_library hunch_api random_models)
set(modelfile_library hunch_hub)
set(grammar_library hunch_grammar)
set(safetensors_library hub_readers)
set(sentencepiece_library hub_readers)

include(json_words.cmake)
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source ${sources})
  get_filename_component(target ${source} NAME_WE)
  string(REPLACE _fuzzer _library library ${target})
  if(NOT DEFINED ${library})
    set(${library} hunch_text)
  endif()
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE ${${library}})
  target_include_directories(${target} PRIVATE .. ${PROJECT_BINARY_DIR}/words)
  target_compile_options(${target} PRIVATE -O0)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(write_seeds write_seeds.cc)
target_include_directories(write_seeds PRIVATE ..)
target_link_libraries(write_seeds PRIVATE hunch_text)
target_compile_options(write_seeds PRIVATE ${plainly})
