cmake_minimum_required(VERSION 3.25)
project(verdict LANGUAGES CXX)

find_package(graylink 0.1 REQUIRED)
add_executable(verdict verdict.cpp)
target_link_libraries(verdict PRIVATE graylink::core)
