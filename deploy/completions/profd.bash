# Completion of profd for bash.
# shellcheck disable=SC2034 # _init_completion sets these variables.

_profd() {
  local cur prev words cword
  _init_completion || return
  case $prev in
    --config | --socket) _filedir ;;
    --state-dir) _filedir -d ;;
    --log-level) mapfile -t COMPREPLY < <(compgen -W 'debug info warning error' -- "$cur") ;;
    --set)
      compopt -o nospace
      mapfile -t COMPREPLY < <(compgen -S = -W "$("$1" --print-config 2>/dev/null |
        awk '/^\[\[/ { exit } /^\[/ { table = substr($0, 2, length($0) - 2) "." }
             $2 == "=" { print table $1 }')" -- "$cur")
      ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$("$1" --help | grep -oE -- '--[a-z][a-z-]+')" -- "$cur") ;;
  esac
}
complete -F _profd profd
