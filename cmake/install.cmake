include(CMakePackageConfigHelpers)

# The component "program", which also has hunch-grpc.so. The static libraries are in "library", and hunch-ggml.so is "gpu".
install(TARGETS hunch COMPONENT program)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY docs TYPE DOC COMPONENT program)
install(FILES cmake/hunch.service DESTINATION lib/systemd/system COMPONENT program)

# install_printed(FILE FOLDER ARGUMENT...) installs what `hunch ARGUMENT...` prints.
function(install_printed file folder)
  add_custom_command(OUTPUT printed/${file} DEPENDS hunch COMMAND hunch ${ARGN} > printed/${file} COMMENT "Printing ${file}")
  set(printed_files ${printed_files} printed/${file} PARENT_SCOPE)
  install(FILES ${PROJECT_BINARY_DIR}/printed/${file} DESTINATION ${folder} COMPONENT program)
endfunction()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/printed)
  install_printed(hunch.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
  install_printed(hunch.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completions bash)
  install_printed(hunch.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completions fish)
  # Debian's zsh looks for a package's functions in a folder of its own.
  install(CODE [[
    set(zsh_folder site-functions)
    if(CMAKE_INSTALL_PREFIX MATCHES "/usr$")
      set(zsh_folder vendor-completions)
    endif()]] COMPONENT program)
  install_printed(_hunch "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}" completions zsh)
endif()
add_custom_target(installables ALL DEPENDS hunch ${printed_files})
if(TARGET hunch_packaged_gpu)
  add_dependencies(installables hunch_packaged_gpu)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hunch)
write_basic_package_version_file(hunch-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT hunch-targets NAMESPACE hunch:: DESTINATION ${package_folder} COMPONENT library)
install(FILES cmake/hunch-config.cmake ${PROJECT_BINARY_DIR}/hunch-config-version.cmake DESTINATION ${package_folder}
  COMPONENT library)
install(DIRECTORY include/hunch TYPE INCLUDE COMPONENT library)
