# Programs that stand in for jobs. Like real ones they are optimised and have no sanitizer, unless
# it is given. They are built on request, and with the tests.
function(graylink_stand_in name)
  target_compile_options(${name} PRIVATE -O2 -fno-sanitize=all ${ARGN})
  target_link_options(${name} PRIVATE -fno-sanitize=all ${ARGN})
  set_target_properties(${name} PROPERTIES
    EXCLUDE_FROM_ALL $<NOT:$<BOOL:${GRAYLINK_TESTS}>>
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins)
endfunction()

add_library(null_verbs SHARED null_verbs.cpp)
target_link_options(null_verbs PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/null_verbs.map)
set_target_properties(null_verbs PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/null_verbs.map)
graylink_stand_in(null_verbs)

add_executable(null_job null_job.cpp)
target_link_libraries(null_job PRIVATE null_verbs Threads::Threads)
graylink_stand_in(null_job)

# ThreadSanitizer looks functions up with dlvsym as it starts, so that wrapper is left out.
list(TRANSFORM GRAYLINK_SAMPLER_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/verbs/sampler/ OUTPUT_VARIABLE sources)
add_executable(null_job_tsan null_job.cpp ${sources} ${PROJECT_SOURCE_DIR}/verbs/sampler/region.cpp)
target_link_libraries(null_job_tsan PRIVATE null_verbs Threads::Threads)
set_target_properties(null_job_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
graylink_stand_in(null_job_tsan -fsanitize=thread)

# It is not linked to the provider, which it opens as NCCL does.
add_executable(nccl_host nccl_host.cpp)
add_dependencies(nccl_host null_verbs)
graylink_stand_in(nccl_host)

add_executable(sampler_cost ${PROJECT_SOURCE_DIR}/bench/sampler_cost.cpp)
target_link_libraries(sampler_cost PRIVATE graylink-sampler null_verbs)
graylink_stand_in(sampler_cost)
