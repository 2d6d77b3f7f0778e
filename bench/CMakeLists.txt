# Built on request, and with the tests so that it keeps compiling.
add_executable(xdp_cost xdp_cost.cpp)
graylink_embed_bpf(xdp_cost xdp_cost)
target_link_libraries(xdp_cost PRIVATE graylink_xdp)
set_target_properties(xdp_cost PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${GRAYLINK_TESTS}>>)

add_executable(hub_load hub_load.cpp)
target_link_libraries(hub_load PRIVATE graylink_service graylink_sim)

add_executable(history_year history_year.cpp)
target_link_libraries(history_year PRIVATE graylink_service graylink_sim)

# Preloaded by bench/agent_cost.py, and by the tests of the agent.
add_library(fake_nics MODULE ../tests/support/fake_verbs.cpp ../tests/support/fake_nics.cpp)
set_target_properties(fake_nics PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_target_properties(hub_load history_year fake_nics PROPERTIES
  EXCLUDE_FROM_ALL $<NOT:$<BOOL:${GRAYLINK_TESTS}>>)

add_executable(accuracy)
graylink_folders(accuracy accuracy)
target_link_libraries(accuracy PRIVATE graylink_sim Threads::Threads)
set_target_properties(accuracy PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${GRAYLINK_TESTS}>>)

add_executable(sweep_cost sweep_cost.cpp)
target_link_libraries(sweep_cost PRIVATE graylink_counters)
set_target_properties(sweep_cost PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${GRAYLINK_TESTS}>>)

add_executable(trace_cost trace_cost.cpp)
graylink_embed_bpf(trace_cost trace_cost)
target_link_libraries(trace_cost PRIVATE graylink_base PkgConfig::ibverbs)
set_target_properties(trace_cost PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${GRAYLINK_TESTS}>>)

# The tracer's tests run it in the VM, where a sanitized program is too slow to start.
add_executable(rdma_misuse ../tests/tracer/misuse/main.cpp)
target_link_libraries(rdma_misuse PRIVATE PkgConfig::ibverbs Threads::Threads)

add_subdirectory(../tests/sampler/programs stand-ins)
