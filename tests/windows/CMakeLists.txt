# The system layer's tests, which test_wine.py runs. GoogleTest comes as the sources of Debian's package googletest.
set(google /usr/src/googletest)
add_library(google_test STATIC EXCLUDE_FROM_ALL ${google}/googletest/src/gtest-all.cc
  ${google}/googlemock/src/gmock-all.cc ${google}/googletest/src/gtest_main.cc)
target_include_directories(google_test SYSTEM PUBLIC ${google}/googletest/include ${google}/googlemock/include
  PRIVATE ${google}/googletest ${google}/googlemock)
target_compile_options(google_test PRIVATE -O0 -w)

add_executable(os_tests EXCLUDE_FROM_ALL ../base/os_test.cc ../support/files.cc)
target_include_directories(os_tests PRIVATE ..)
target_compile_definitions(os_tests PRIVATE HUNCH_SOURCE_DIR=".")
target_compile_options(os_tests PRIVATE -O0)
target_link_libraries(os_tests PRIVATE hunch_base hunch_resources google_test)
