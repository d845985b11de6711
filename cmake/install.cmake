include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hunch)
write_basic_package_version_file(hunch-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT hunch-targets NAMESPACE hunch:: DESTINATION ${package_folder})
install(FILES cmake/hunch-config.cmake ${PROJECT_BINARY_DIR}/hunch-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/hunch TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
