hunch_module(api hunch_engine hunch_models hunch_backends hunch_image hunch_text hunch_hub hunch_ring)
# runtime/ works on the public Model and serves the other public classes, so the two folders are one library.
file(GLOB runtime_sources CONFIGURE_DEPENDS ../runtime/*.cc)
target_sources(hunch_api PRIVATE ${runtime_sources})
target_compile_definitions(hunch_api PRIVATE HUNCH_VERSION="${PROJECT_VERSION}")
if(HUNCH_STAGES)
  target_link_libraries(hunch_api PUBLIC $<BUILD_INTERFACE:hunch_grpc_loader> $<INSTALL_INTERFACE:hunch::hunch_grpc>)
  set(unused_sources without_stages.cc)
else()
  set(unused_sources stage_server.cc ../runtime/received_file.cc ../runtime/received_layers.cc)
  set_source_files_properties(without_stages.cc PROPERTIES COMPILE_OPTIONS -Wno-attributes) # Windows has no visibility.
endif()
set_source_files_properties(${unused_sources} PROPERTIES HEADER_FILE_ONLY ON)

# What programs link.
add_library(hunch_library INTERFACE)
target_link_libraries(hunch_library INTERFACE hunch_api hunch_teach hunch_bench)
set_target_properties(hunch_library PROPERTIES EXPORT_NAME hunch)
install(TARGETS hunch_library EXPORT hunch-targets COMPONENT library)
add_library(hunch::hunch ALIAS hunch_library)
