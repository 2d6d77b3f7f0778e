# libFuzzer needs Clang, whichever compiler builds the rest, so the code under test is compiled
# again here.
find_program(FUZZ_CLANG NAMES clang++-19 clang++ REQUIRED)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

foreach(source
    core/text
    tests/xdp/frames tests/xdp/fuzz/capture_fuzzer
    xdp/capture_file xdp/flow_tracker xdp/frame xdp/observations xdp/pcapng xdp/request_timer
    xdp/timing xdp/traffic xdp/vantage)
  get_filename_component(name ${source} NAME)
  set(flags ${sanitizers})
  if(name STREQUAL frames)
    set(flags -fsanitize=address) # tracing the frame builder would only slow the search
  endif()
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${FUZZ_CLANG} -std=c++20 -O1 -g1 ${flags}
            -D_GLIBCXX_ASSERTIONS -I${PROJECT_SOURCE_DIR} -MD -MF ${name}.d
            -c ${PROJECT_SOURCE_DIR}/${source}.cpp -o ${name}.o
    DEPENDS ${PROJECT_SOURCE_DIR}/${source}.cpp
    DEPFILE ${name}.d
    COMMENT "Building ${source}.cpp for the fuzzer"
    VERBATIM)
  list(APPEND objects ${name}.o)
endforeach()

pkg_check_modules(fuzzed REQUIRED absl_flat_hash_map absl_strings fmt libpcap)
add_custom_command(
  OUTPUT capture_fuzzer
  COMMAND ${FUZZ_CLANG} ${sanitizers} ${objects} ${fuzzed_LDFLAGS} -o capture_fuzzer
  DEPENDS ${objects}
  VERBATIM)
add_custom_target(fuzzer ALL DEPENDS capture_fuzzer)
