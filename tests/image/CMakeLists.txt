# For tests/cli/test_image_files.py and test_image_tiles.py, which compare with Pillow and with transformers.
add_executable(image_probe image_probe.cc)
set_target_properties(image_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(image_probe PRIVATE hunch_image)
add_dependencies(test_programs image_probe)
