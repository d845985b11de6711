list(FILTER module_sources EXCLUDE REGEX "/packaged_[^/]*$")
hunch_shared_module(hunch_ggml ggml ${module_sources})
set_target_properties(hunch_ggml PROPERTIES INSTALL_RPATH ${GGML_LIB_DIR})
add_library(hunch_ggml_headers INTERFACE)
target_compile_definitions(hunch_ggml_headers INTERFACE HUNCH_GGML_VERSION="${GGML_VERSION}")
# Last, since a prefix such as conda's also holds other versions of our own dependencies.
if(NOT GGML_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  target_compile_options(hunch_ggml_headers INTERFACE "SHELL:-idirafter \"${GGML_INCLUDE_DIR}\"")
endif()
target_link_libraries(hunch_ggml PRIVATE hunch_backends hunch_ggml_headers
  $<TARGET_PROPERTY:ggml::ggml,IMPORTED_LOCATION> $<TARGET_PROPERTY:ggml::ggml-base,IMPORTED_LOCATION>)
if(GGML_BACKEND_DL)
  # Where its back ends are, unless ggml was told so when it was built.
  target_compile_definitions(hunch_ggml PRIVATE HUNCH_GGML_BACKENDS="${GGML_LIB_DIR}/../bin")
endif()
install(TARGETS hunch_ggml LIBRARY DESTINATION ${HUNCH_MODULE_FOLDER} COMPONENT gpu)

# The parts with which scripts/package.py bundles ggml. They stay out of the folder in which the program finds modules.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(posix_spawn_file_actions_addclosefrom_np spawn.h HUNCH_CAN_SPAWN_PROBE) # glibc 2.34
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND HUNCH_CAN_SPAWN_PROBE)
  hunch_shared_module(hunch_packaged_gpu gpu packaged_module.cc)
  target_link_libraries(hunch_packaged_gpu PRIVATE hunch_base hunch_ggml_headers)
  target_compile_definitions(hunch_packaged_gpu PRIVATE HUNCH_LIBRARY_ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}"
    HUNCH_GGML_SUFFIX=".so.${GGML_VERSION_MAJOR}")
  hunch_shared_module(hunch_packaged_no_blas no-blas packaged_no_blas.cc)
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  hunch_shared_module(hunch_packaged_empty empty ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  add_executable(hunch_packaged_probe packaged_probe.cc)
  set_target_properties(hunch_packaged_gpu hunch_packaged_no_blas hunch_packaged_empty hunch_packaged_probe PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/packaged RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/packaged)
  add_dependencies(hunch_packaged_gpu hunch_ggml hunch_packaged_no_blas hunch_packaged_empty hunch_packaged_probe)
endif()
