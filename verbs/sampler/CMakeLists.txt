# A library that loads into other people's jobs. It needs libc alone, whatever the build's flags,
# and is never unloaded. libdl.so.2 is where glibc before 2.34 keeps dlsym.
function(graylink_guest_library name)
  add_library(${name} SHARED ${ARGN} ${PROJECT_SOURCE_DIR}/verbs/sampler/region.cpp)
  target_compile_options(${name} PRIVATE -O2 -fno-exceptions -fno-rtti -fno-sanitize=all
                         -fno-stack-protector -fno-plt -U_GLIBCXX_ASSERTIONS)
  target_link_options(${name} PRIVATE -fno-sanitize=all -fuse-ld=bfd -nodefaultlibs
                      LINKER:-z,defs,-z,nodelete,-z,now,--no-as-needed)
  target_link_libraries(${name} PRIVATE :libdl.so.2 c gcc)
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

set(GRAYLINK_SAMPLER_SOURCES hot_path.cpp library.cpp verbs.cpp CACHE INTERNAL "")
graylink_guest_library(graylink-sampler dlvsym.cpp ${GRAYLINK_SAMPLER_SOURCES})
target_link_options(graylink-sampler PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(graylink-sampler PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
