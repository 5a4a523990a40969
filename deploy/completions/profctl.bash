# Completion of profctl for bash. Commands and options come from its --help.
# shellcheck disable=SC2034 # _init_completion sets these variables.

# Offers the lines of its input as they are: compgen -W would run what a process's name contains.
_profctl_offer() {
  local word
  while IFS= read -r word; do
    if [[ $word == "$cur"* ]]; then COMPREPLY+=("$(printf %q "$word")"); fi
  done
}

_profctl() {
  local cur prev words cword commands command='' i
  _init_completion || return
  commands=$("$1" --help | sed -nE '/ommands:$/,/^$/s/^  ([a-z]+)[ ,].*/\1/p')
  for ((i = 1; i < cword; i++)); do
    if [[ ${words[i]} == -- ]]; then
      _command_offset $((i + 1))
      return
    fi
    if [[ ! $command && $'\n'$commands$'\n' == *$'\n'"${words[i]}"$'\n'* ]]; then
      command=${words[i]}
    fi
  done

  case $prev in
    -i | --input | --baseline-input) _filedir ;;
    -o | --output | --socket | --hosts-file | --cert | --key | --ca) _filedir ;;
    --format) _profctl_offer < <(printf '%s\n' perf pprof folded html bundle) ;;
    --by) _profctl_offer < <(printf '%s\n' function line stack binary process thread parent user cgroup container pod reason) ;;
    --reason) _profctl_offer < <(printf '%s\n' cpu throttled lock condition disk memory network pipe \
      child sleep poll stopped other) ;;
    --sort) _profctl_offer < <(printf '%s\n' self total) ;;
    --host) _known_hosts_real -- "$cur" ;;
    --pid) _pids ;;
    --tid) _profctl_offer < <(ps -eLo tid= | tr -d ' ') ;;
    --user) _profctl_offer < <(compgen -u) ;;
    --comm) _profctl_offer < <(ps -eo comm= | sort -u) ;;
    --unit) _profctl_offer < <(systemctl list-units --plain --no-legend -t service,scope,slice |
      cut -d ' ' -f 1) ;;
    --container | --pod)
      _profctl_offer < <("$1" --timeout 2s top --by "${prev#--}" --last 2m --limit 2000 2>/dev/null |
        awk '/ (CONTAINER|POD)$/ { rows = 1; next } !NF { rows = 0 } rows && !/]$/ { print $NF }')
      ;;
    --cgroup) _profctl_offer < <(compgen -d "/sys/fs/cgroup${cur:-/}" | cut -c 15-) ;;
    *)
      if [[ $cur == -* ]]; then
        _profctl_offer < <("$1" ${command:+"$command"} --help |
          sed -nE 's/^ {2,6}(-., ?)?(--[a-z-]+).*/\2/p')
      elif [[ ! $command ]]; then
        _profctl_offer <<<"$commands"
      elif [[ $command == get || $command == rm || $prev == --capture ]]; then
        _profctl_offer < <("$1" --timeout 2s list --json 2>/dev/null |
          grep -oE '"id": ?"[[:alnum:]._-]+"' | cut -d '"' -f 4)
      fi
      ;;
  esac
}
complete -F _profctl profctl
