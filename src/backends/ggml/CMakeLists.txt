hunch_shared_module(hunch_ggml ggml ${module_sources})
set_target_properties(hunch_ggml PROPERTIES INSTALL_RPATH ${GGML_LIB_DIR})
# Last, since a prefix such as conda's also holds other versions of our own dependencies.
if(NOT GGML_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  target_compile_options(hunch_ggml PRIVATE "SHELL:-idirafter \"${GGML_INCLUDE_DIR}\"")
endif()
target_link_libraries(hunch_ggml PRIVATE hunch_backends
  $<TARGET_PROPERTY:ggml::ggml,IMPORTED_LOCATION> $<TARGET_PROPERTY:ggml::ggml-base,IMPORTED_LOCATION>)
if(GGML_BACKEND_DL)
  # Where its back ends are, unless ggml was told so when it was built.
  target_compile_definitions(hunch_ggml PRIVATE HUNCH_GGML_BACKENDS="${GGML_LIB_DIR}/../bin")
endif()
install(TARGETS hunch_ggml LIBRARY DESTINATION ${HUNCH_MODULE_FOLDER} COMPONENT gpu)
