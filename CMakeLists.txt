cmake_minimum_required(VERSION 3.22)
project(hunch VERSION 0.1.0 DESCRIPTION "Exact speculative LLM inference" LANGUAGES CXX)

option(HUNCH_TESTS "Build the tests" OFF)
option(HUNCH_PYTHON "Build the Python module" OFF)

set(HUNCH_ROOT ${PROJECT_SOURCE_DIR})
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/modules.cmake)

foreach(folder base gguf grammar image text hub graph models backends sampling speculate distributed engine api teach
    bench server cli)
  add_subdirectory(src/${folder})
endforeach()
include(cmake/install.cmake)
include(cmake/package.cmake)

if(HUNCH_PYTHON)
  add_subdirectory(python)
endif()

if(HUNCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
