# The installed library links gRPC directly, so that a program built with it depends on no file of hunch's.
hunch_module(grpc hunch_ring PkgConfig::hunch_grpc)
set_property(TARGET hunch_grpc PROPERTY SOURCES network.cc)
target_compile_options(hunch_grpc PRIVATE ${HUNCH_COLD_CODE})

hunch_shared_module(hunch_grpc_module grpc module_entry.cc)
target_link_libraries(hunch_grpc_module PRIVATE hunch_grpc)
install(TARGETS hunch_grpc_module LIBRARY DESTINATION ${HUNCH_MODULE_FOLDER} COMPONENT program)

# What is built here links this in place of hunch_grpc.
add_library(hunch_grpc_loader STATIC module_loader.cc)
target_link_libraries(hunch_grpc_loader PUBLIC hunch_base)
add_dependencies(hunch_grpc_loader hunch_grpc_module)
