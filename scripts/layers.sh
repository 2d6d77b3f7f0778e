#!/usr/bin/env bash
# Fails if a folder includes a header from one that docs/architecture.md does not let it use.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

sensors='counters|verbs|wan|xdp'
declare -A may_use=(
  [base]=base
  [core]=core
  [counters]='base|core|counters'
  [verbs]='base|core|verbs'
  [xdp]='base|core|xdp'
  [wan]='base|core|counters|wan'
  [sim]='base|core|sim'
  [service]="base|core|$sensors|service"
  [cli]="base|core|$sensors|service|sim|cli"
)

status=0
for folder in "${!may_use[@]}"; do
  if git grep --untracked -nP "^#include \"(?!(${may_use[$folder]})/)[a-z]+/" -- "$folder"; then
    echo "$folder/ may include only ${may_use[$folder]//|/, }" >&2
    status=1
  fi
done
exit "$status"
