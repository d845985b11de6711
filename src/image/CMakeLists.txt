hunch_module(image hunch_base PNG::PNG JPEG::JPEG GIF::GIF PkgConfig::hunch_webp PkgConfig::hunch_exif)

# GCC vectorises the loops over pixels only at -O3.
if(NOT HUNCH_SANITIZE AND NOT HUNCH_RACES)
  target_compile_options(hunch_image PRIVATE -O3)
endif()
