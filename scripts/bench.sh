#!/usr/bin/env bash
# Runs the benchmarks behind the manual's figures.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

python=(/usr/bin/python3 -B -m)

# Usage: in_vms KERNELS MODULE [ARGUMENT]...
in_vms() {
  local kernel failed=0
  for kernel in $1; do
    echo "Linux $kernel"
    scripts/vm.sh --kernel "$kernel" "${python[@]}" "${@:2}" || failed=1
  done
  return "$failed"
}

# Each is followed by the page that has its figures, and what else it needs.
bench_accuracy() { build/bench/accuracy --jobs "$(nproc)" --skip scale; } # benchmarks.md
bench_quick() { build/bench/accuracy --jobs "$(nproc)" --skip scale --seeds 4 --against bench/accuracy/quick.tsv; } # benchmarks.md
bench_scale() { build/bench/accuracy --row scale; }                       # benchmarks.md
bench_diagnose_scale() { "${python[@]}" bench.diagnose_scale; }           # benchmarks.md
bench_mass_failure() { "${python[@]}" bench.mass_failure; }               # benchmarks.md
bench_troubles() { in_vms "6.1 6.12" bench.confirm --only '^(?!busy)' --repeats 3 --first-seed 7; } # benchmarks.md
bench_busy() { in_vms "6.1 6.12" bench.confirm --only 'busy-(half|quarter|over)' --repeats 10 --duration 20s --first-seed 901; } # benchmarks.md
bench_job_cost() { in_vms "6.1 6.12" bench.job_cost --first-seed 101; }   # benchmarks.md
bench_sweep() { in_vms "6.1 6.12" bench.sweep; }                          # benchmarks.md
bench_soak() { in_vms 6.12 bench.soak --rate 75; }                        # benchmarks.md
bench_hub() { "${python[@]}" bench.hub_scale --seconds 30; }              # hub.md
bench_page() { in_vms 6.12 bench.fault_to_page; }                         # hub.md
bench_history() { "${python[@]}" bench.history; }                         # repair.md
bench_agent() { "${python[@]}" bench.agent_cost --seconds 45; }           # agent.md
bench_captures() { "${python[@]}" bench.capture_speed; }                  # captures.md
bench_postmortem() { "${python[@]}" bench.postmortem; }                   # diagnose.md
bench_xdp() { build/bench/xdp_cost; }                                     # captures.md; root
bench_sampler() { build/stand-ins/sampler_cost; }                         # jobs.md
bench_tracer() { in_vms "6.1 6.12" bench.trace_cost --rounds 2; }         # trace.md
bench_wan_hooks() { in_vms "6.1 6.12" bench.wan_hooks; }                  # wan.md
bench_wan_top() { "${python[@]}" bench.wan_top; }                         # wan.md
bench_counters() { "${python[@]}" bench.counter_sweep "${SYSFS:-/sys}"; } # counters.md; RDMA ports, or a copy of sysfs in SYSFS
bench_topology() { "${python[@]}" bench.topology_load "${SLURM:?}"; }     # topology.md; a Slurm topology file in SLURM

mapfile -t known < <(sed -n 's/^bench_\(\w*\)() .*/\1/p' scripts/bench.sh)
for name in "$@"; do
  [[ $(type -t "bench_$name") != function ]] || continue
  echo "Usage: scripts/bench.sh [NAME]..."
  echo "Runs these, or all, which takes about three hours, and keeps each output in build/figures."
  sed -n 's/^bench_\(\w*\)() .*# \(.*\)/  \1\tdocs\/\2/p' scripts/bench.sh | expand -t 14
  [[ $name == -h || $name == --help ]] && exit 0
  exit 2
done
(($#)) || set -- "${known[@]}"

scripts/build.sh
scripts/install-packages.sh vm test bench
cmake --build build --target accuracy fake_nics history_year hub_load sampler_cost sweep_cost trace_cost xdp_cost >&2
mkdir -p build/figures
missed=()
for name in "$@"; do
  echo "== $name"
  "bench_$name" | tee "build/figures/$name.txt" || missed+=("$name")
done
((${#missed[@]} == 0)) || { echo "Failed, or missed a target: ${missed[*]}" >&2 && exit 1; }
