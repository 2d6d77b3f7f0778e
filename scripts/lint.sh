#!/usr/bin/env bash
# Usage: lint.sh [--no-tidy]
# Checks formatting, and runs each language's linter and the Python type checker.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/install-packages.sh build test lint

# Usage: on PATHSPEC... -- COMMAND...
on() {
  local pathspecs=()
  while [[ $1 != -- ]]; do
    pathspecs+=("$1")
    shift
  done
  echo "lint: $2"
  git ls-files -z --cached --others --exclude-standard -- "${pathspecs[@]}" | xargs -0 "${@:2}"
}

on '*.cpp' '*.hpp' '*.c' '*.h' -- clang-format-19 --dry-run --Werror
on '*.sh' '*.bash' .ci/run 'deploy/debian/p*' -- shellcheck -x
scripts/layers.py
on '*.py' -- /usr/bin/flake8
on '*.py' ':!tests' -- /usr/bin/mypy --cache-dir "${XDG_CACHE_HOME:-$HOME/.cache}/graylink/mypy"

echo "lint: prettier, eslint and tsc"
command -v npm >/dev/null || scripts/install-packages.sh <(echo npm)
[[ service/page/node_modules/.package-lock.json -nt service/page/package-lock.json ]] ||
  npm ci --prefix service/page --ignore-scripts --no-audit --no-fund --silent
npm run --prefix service/page --silent lint

# The sanitize preset has the tests too. Building it makes the generated headers.
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build --preset sanitize --parallel "$(nproc)"
[[ ${1:-} == --no-tidy ]] || scripts/tidy.py build/sanitize
