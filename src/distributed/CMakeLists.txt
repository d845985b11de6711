add_subdirectory(pipelining)
add_subdirectory(planner)
add_subdirectory(ring)
add_subdirectory(grpc)
