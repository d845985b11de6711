pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
hunch_tests(hub hunch_hub hunch_models PkgConfig::httplib)
