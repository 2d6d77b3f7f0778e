#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS] [TARGET...]
# Runs libFuzzer on these targets, or on all, for 30 seconds each unless told. The corpus, the logs
# and the inputs that fail stay under build/fuzz/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

seconds=30
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  seconds=$1
  shift
fi

scripts/install-packages.sh build test
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build --preset sanitize --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
  --target fuzzer fuzz_test >&2
fuzzer=build/sanitize/tests/fuzz/fuzzer

mapfile -t known < <("$fuzzer")
(($# > 0)) || set -- "${known[@]}"
for target; do
  if [[ " ${known[*]} " != *" $target "* ]]; then
    echo "there is no target \"$target\"; give one of ${known[*]}" >&2
    exit 2
  fi
done

# GCC's UBSan ends the program without telling libFuzzer, unless it aborts.
export UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=32
status=0
for target; do
  folder=build/fuzz/$target
  mkdir -p "$folder/corpus"
  if "$fuzzer" "$target" "$folder/corpus" -max_total_time="$seconds" -max_len=8192 -timeout=20 \
    -malloc_limit_mb=256 -artifact_prefix="$folder/" 2>"$folder/log"; then
    echo "$target: $(grep '^Done' "$folder/log")"
  else
    echo "$target: FAILED; see $folder/log"
    status=1
  fi
done
exit "$status"
