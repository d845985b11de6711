# A project of its own, which `./dev check-install` builds against an installed copy.
cmake_minimum_required(VERSION 3.22)
project(answer LANGUAGES CXX)
find_package(hunch REQUIRED)
add_executable(answer answer.cc)
target_link_libraries(answer PRIVATE hunch::hunch)
