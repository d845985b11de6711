add_subdirectory(pipelining)
add_subdirectory(ring)
