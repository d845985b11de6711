hunch_module(image hunch_base PNG::PNG JPEG::JPEG PkgConfig::hunch_webp)
if(WIN32)
  set_source_files_properties(gif.cc PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(without_gif.cc PROPERTIES HEADER_FILE_ONLY ON)
  target_link_libraries(hunch_image PUBLIC GIF::GIF)
endif()

# GCC vectorises the loops over pixels only at -O3.
if(NOT HUNCH_SANITIZE AND NOT HUNCH_RACES)
  target_compile_options(hunch_image PRIVATE -O3)
endif()
