# Language, warnings, sanitizers and the compiler cache, for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Warnings are errors; `cmake --compile-no-warning-as-error` relaxes that for a newer compiler.
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion -Wshadow
                    -Wnon-virtual-dtor -Wno-missing-field-initializers -fstack-protector-strong)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports an impossible overlap inside std::string's own concatenation.
  add_compile_options(-Wno-restrict)
endif()

if(GRAYLINK_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # It takes a .cpp file that a unit includes for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()

if(GRAYLINK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

# The sanitized programs take several times as long to link without it.
find_program(MOLD mold)
if(MOLD AND GRAYLINK_TESTS)
  add_link_options(-fuse-ld=mold)
endif()

# Compiles the .cpp files of each folder, relative to the current one, into a target.
#
# Most of a file's compile time goes on the templates that it shares with its neighbours, so a
# folder is one translation unit, and its files' private names must differ. The analyzer of
# clang-tidy looks into the included files because the unit's name holds "UnifiedSource".
function(graylink_folders target)
  foreach(folder ${ARGN})
    get_filename_component(folder ${folder} ABSOLUTE)
    file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.cpp)
    if(GRAYLINK_UNITY)
      file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
      set(unit ${PROJECT_BINARY_DIR}/units/${folder}/UnifiedSource.cpp)
      list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"  // NOLINT(bugprone-suspicious-include)\n")
      list(JOIN sources "" text)
      file(CONFIGURE OUTPUT ${unit} CONTENT "${text}")
      target_sources(${target} PRIVATE ${unit})
    else()
      list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
      target_sources(${target} PRIVATE ${sources})
    endif()
  endforeach()
endfunction()
