# shellcheck shell=bash
# Reads the commands and flags from --help, so that it suits any release.
_graylink() {
  local current=${COMP_WORDS[COMP_CWORD]} command=("$1") word help
  _graylink_commands() { sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\S*\).*/\1/p' <<<"$help"; }

  help=$("$1" --help 2>/dev/null)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == -- ]] && return
    _graylink_commands | grep -qxF -- "$word" || continue
    command+=("$word")
    help=$("${command[@]}" --help 2>/dev/null)
  done
  mapfile -t COMPREPLY < <(compgen -W "$(
    if [[ $current == -* ]]; then
      sed -n '/^Options:/,/^$/s/^  \(-\S*\).*/\1/p' <<<"$help" | grep -oE -- '--[a-z0-9.-]+'
    else
      _graylink_commands
    fi
  )" -- "$current")
}
complete -o default -F _graylink graylink
