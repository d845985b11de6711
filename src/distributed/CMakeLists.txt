add_subdirectory(pipelining)
add_subdirectory(ring)
add_subdirectory(grpc)
