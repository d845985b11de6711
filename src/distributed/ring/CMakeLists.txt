hunch_module(ring hunch_backends hunch_planner OpenSSL::Crypto)
if(NOT HUNCH_STAGES)
  set_property(TARGET hunch_ring PROPERTY SOURCES layers.cc) # what src/runtime still refers to
  return()
endif()
target_link_libraries(hunch_ring PUBLIC PkgConfig::hunch_protobuf)
set_source_files_properties(identity.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # The gRPC module takes only this.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/stage.pb.cc ${generated}/stage.pb.h DEPENDS stage.proto VERBATIM
  COMMAND ${PROTOC} -I${CMAKE_CURRENT_LIST_DIR} --cpp_out=${generated} stage.proto
  COMMENT "Compiling stage.proto")
add_custom_target(hunch_ring_messages DEPENDS ${generated}/stage.pb.h) # for clang-tidy, which builds nothing
add_dependencies(hunch_ring hunch_ring_messages)
target_sources(hunch_ring PRIVATE ${generated}/stage.pb.cc)
set_source_files_properties(${generated}/stage.pb.cc PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(hunch_ring SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_compile_options(hunch_ring PRIVATE ${HUNCH_COLD_CODE})
