# find_package(hunch) provides the target hunch::hunch.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(nlohmann_json)
find_dependency(CURL)
find_dependency(OpenSSL)
find_dependency(Iconv)
include(${CMAKE_CURRENT_LIST_DIR}/hunch-targets.cmake)
