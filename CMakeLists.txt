cmake_minimum_required(VERSION 3.22)
project(hunch VERSION 0.1.0 DESCRIPTION "Exact speculative LLM inference" LANGUAGES CXX)

option(HUNCH_TESTS "Build the tests" OFF)
option(HUNCH_PYTHON "Build the Python module" OFF)
include(CMakeDependentOption)
cmake_dependent_option(HUNCH_STAGES "Run a model on several machines, which needs gRPC" ON "NOT WIN32" OFF)
if(NOT HUNCH_STAGES AND HUNCH_TESTS)
  message(FATAL_ERROR "HUNCH_TESTS needs HUNCH_STAGES")
endif()

set(HUNCH_ROOT ${PROJECT_SOURCE_DIR})
include(cmake/compiler.cmake)
if(WIN32)
  include(cmake/windows/dependencies.cmake)
else()
  include(cmake/dependencies.cmake)
endif()
include(cmake/modules.cmake)

foreach(folder base gguf grammar image text hub graph models backends sampling speculate distributed engine api teach
    bench server cli)
  add_subdirectory(src/${folder})
endforeach()
if(NOT WIN32) # There, scripts/windows makes the package.
  include(cmake/install.cmake)
  include(cmake/package.cmake)
endif()

if(HUNCH_PYTHON)
  add_subdirectory(python)
endif()

if(HUNCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
