file(GLOB targets CONFIGURE_DEPENDS *_target*.cpp)
add_library(fuzz_targets STATIC ${targets} mutate.cpp target.cpp ../xdp/frames.cpp)
target_link_libraries(fuzz_targets PUBLIC graylink_cli graylink_messages graylink_netlink)

add_executable(fuzz_test replay.cpp)
target_link_libraries(fuzz_test PRIVATE fuzz_targets)
add_test(NAME fuzz COMMAND fuzz_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(fuzz PROPERTIES ENVIRONMENT "ASAN_OPTIONS=max_allocation_size_mb=256")

# The rest is built on request, by scripts/fuzz.sh. Only Clang adds the counters that guide
# libFuzzer, so it compiles the parsers again. The linker takes those objects before the libraries'
# own, and all else from the libraries.
find_program(FUZZ_CLANG NAMES clang++-19 clang++)
if(NOT FUZZ_CLANG OR NOT GRAYLINK_SANITIZE)
  return()
endif()

set(parsers
  base/netlink base/process
  cli/options/config_file
  core/records/circuit_record core/records/drift_record core/records/driver_record core/records/job_record
  core/records/event_record core/util/json_reader core/util/line_reader core/util/markup core/records/port_record core/records/record_json core/records/observation core/records/declarations
  core/util/text core/util/time_text core/topology/topology core/topology/topology_json core/util/yaml_file
  core/topology/formats/cable_list core/topology/merge/compare core/topology/formats/containerlab core/topology/merge/devices
  core/util/document core/topology/formats/dot core/topology/formats/dot_extent core/topology/merge/topology_merge
  core/topology/merge/files core/topology/formats/forwarding_tables core/topology/formats/iblinkinfo core/topology/formats/ibnetdiscover
  core/topology/formats/lldp core/topology/names core/topology/merge/hierarchy core/topology/formats/slurm
  core/util/csv core/topology/formats/ibdiagnet core/topology/formats/rate core/topology/formats/subnet
  counters/dump_reader counters/dump_sections counters/dumped_ports counters/ib_dumps
  counters/module counters/module_text counters/paste counters/prometheus counters/switch_list
  counters/words counters/ibdiagnet_dump counters/ibstat_dump counters/mlxlink_dump
  counters/node_exporter_dump counters/switch_table_dump
  core/topology/formats/lldp_table core/topology/formats/net_dump
  postmortem/readers/benchmarks postmortem/readers/flight_recorder postmortem/readers/kernel
  postmortem/readers/pickle postmortem/readers/process postmortem/readers/ras postmortem/readers/transport
  service/check/load service/export/otlp_payloads service/export/otlp_settings service/http/text
  service/jobs/sample_file service/check/launcher service/protocol/codec service/protocol/decode
  service/protocol/stored_v1
  verbs/icmp_extensions verbs/probe_message verbs/tracer/recording
  wan/address wan/log_follower wan/log_lines wan/rows wan/sites
  xdp/capture_file xdp/flow_tracker xdp/frame xdp/observations xdp/pcapng xdp/request_timer
  xdp/capture_point)

# Abseil's and simdjson's headers must be read as they are for the libraries.
set(definitions "$<TARGET_PROPERTY:fuzz_targets,COMPILE_DEFINITIONS>")
foreach(source ${parsers})
  string(REPLACE / _ name ${source})
  # GCC's runtime has no handler for the check of function types.
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${FUZZ_CLANG} -std=c++20 -O1 -g1 -gdwarf-4 -fPIE
            -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=function,vptr
            -fno-sanitize-recover=all "-D$<JOIN:${definitions},;-D>" -I${PROJECT_SOURCE_DIR}
            -isystem ${PROJECT_BINARY_DIR}/generated ${cgraph_CFLAGS} -include tests/fuzz/json_layout.hpp
            -MD -MF ${name}.d -c ${PROJECT_SOURCE_DIR}/${source}.cpp -o ${name}.o
    DEPENDS ${PROJECT_SOURCE_DIR}/${source}.cpp fuzz_targets
    DEPFILE ${name}.d
    COMMENT "Building ${source}.cpp for libFuzzer"
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND objects ${name}.o)
endforeach()

execute_process(
  COMMAND ${FUZZ_CLANG} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
  OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.cpp ${objects})
target_link_libraries(fuzzer PRIVATE fuzz_targets ${libfuzzer})
# The sanitizer's memcmp must find libFuzzer's hooks.
set_target_properties(fuzzer PROPERTIES ENABLE_EXPORTS ON)
