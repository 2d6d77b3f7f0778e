#!/usr/bin/env bash
# Usage: man-pages.sh PROGRAM FOLDER
# Writes a man page for the program and for each of its commands, from their --help.
set -euo pipefail
program=$1 folder=$2
version=$("$program" --version)

# write_page [COMMAND]...
write_page() {
  local help name command
  help=$("$program" "$@" --help)
  name=$(IFS=- && echo "graylink${1:+-}$*")
  # help2man runs a program, and takes the page's name from it.
  # shellcheck disable=SC2016
  printf '#!/bin/sh\ncat "$0.txt"\n' >"$scratch/$name"
  chmod +x "$scratch/$name"
  tail -n +2 <<<"$help" >"$scratch/$name.txt"
  help2man --no-info --locale C.UTF-8 --name "${help%%$'\n'*}" --source "$version" \
    --version-string "${version#* }" "$scratch/$name" | gzip -9n >"$folder/$name.1.gz"
  while read -r command; do
    write_page "$@" "$command"
  done < <(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\S*\).*/\1/p' <<<"$help")
}

mkdir -p "$folder"
scratch=$(mktemp -d -p "$folder")
trap 'rm -r "$scratch"' EXIT
write_page
