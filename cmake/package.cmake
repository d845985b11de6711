# `cpack` in the build folder makes hunch_VERSION_ARCH.deb and libhunch-dev_VERSION_ARCH.deb.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The hunch developers")
set(CPACK_PACKAGE_DESCRIPTION "Guesses several tokens ahead and checks them in one pass, with the output of plain decoding.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME hunch)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS "ca-certificates, procps") # The unit reloads with kill.
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libhunch-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS "pkg-config, libfmt-dev, nlohmann-json3-dev, libcurl4-openssl-dev, libssl-dev, \
libxxhash-dev, libutf8proc-dev, libgrpc++-dev, libprotobuf-dev, libpng-dev, libjpeg-dev, libwebp-dev, libgif-dev")

# scripts/package.py names a folder with the bundled ggml, whose files join those of the program.
file(CONFIGURE OUTPUT add-to-deb.cmake @ONLY CONTENT [[
if(HUNCH_ADDED_FILES)
  file(COPY "${HUNCH_ADDED_FILES}/" DESTINATION "${CPACK_TEMPORARY_DIRECTORY}/program/usr")
endif()
]])
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_BINARY_DIR}/add-to-deb.cmake)

set(CPACK_COMPONENTS_ALL program library)
# A package can depend only on a ggml that is itself packaged.
if(ggml_FOUND AND ggml_DIR MATCHES "^/usr/lib")
  list(APPEND CPACK_COMPONENTS_ALL gpu)
endif()
include(CPack)
