cmake_minimum_required(VERSION 3.25)
project(graylink VERSION 0.1.0 LANGUAGES CXX)

option(GRAYLINK_TESTS "Build the unit tests" OFF)
option(GRAYLINK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Compiler.cmake)

find_package(absl REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs)

add_subdirectory(base)
add_subdirectory(core)
add_subdirectory(cli)

if(GRAYLINK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
