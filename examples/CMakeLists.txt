# A project of its own, for an installed hunch: cmake -S examples -B build-examples && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(answer LANGUAGES CXX)
find_package(hunch REQUIRED)
add_executable(answer answer.cc)
target_link_libraries(answer PRIVATE hunch::hunch)
