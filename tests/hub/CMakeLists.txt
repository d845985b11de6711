hunch_tests(hub hunch_api)
# Debian builds it as a library. Elsewhere it is one header.
pkg_check_modules(httplib IMPORTED_TARGET cpp-httplib)
if(httplib_FOUND)
  target_link_libraries(hub_tests PRIVATE PkgConfig::httplib)
else()
  find_path(httplib_folder httplib.h REQUIRED)
  target_include_directories(hub_tests SYSTEM PRIVATE ${httplib_folder})
endif()
