#compdef profctl
# Commands and options come from profctl's --help.

local -a verbs flags
local command end=${words[(i)--]}

if ((end < CURRENT)); then
  shift $end words
  ((CURRENT -= end))
  _normal
  return
fi

verbs=(${(f)"$(profctl --help | sed -nE '/ommands:$/,/^$/s/^  ([a-z]+) +/\1:/p')"})
local -a names=(${verbs%%:*}) typed=(${words[2,CURRENT-1]})
command=${${typed:*names}[1]}

case $words[CURRENT-1] in
  -i | --input | --baseline-input) _files ;;
  -o | --output | --socket | --hosts-file | --cert | --key | --ca) _files ;;
  --format) compadd perf pprof folded html bundle ;;
  --by) compadd function line stack binary process thread parent user cgroup container pod reason ;;
  --reason) compadd cpu throttled lock condition disk memory network pipe child sleep poll stopped other ;;
  --sort) compadd self total ;;
  --host) _hosts ;;
  --pid) _pids ;;
  --tid) compadd -- $(ps -eLo tid=) ;;
  --user) _users ;;
  --comm) compadd -- ${(fu)"$(ps -eo comm=)"} ;;
  --unit) compadd -- ${${(f)"$(systemctl list-units --plain --no-legend -t service,scope,slice)"}%% *} ;;
  --container | --pod)
    compadd -- $(profctl --timeout 2s top --by ${words[CURRENT-1]#--} --last 2m --limit 2000 2>/dev/null |
      awk '/ (CONTAINER|POD)$/ { rows = 1; next } !NF { rows = 0 } rows && !/]$/ { print $NF }')
    ;;
  --cgroup) _path_files -/ -W /sys/fs/cgroup -P / ;;
  *)
    if [[ $PREFIX == -* ]]; then
      flags=(${(f)"$(profctl $command --help |
        sed -nE 's/^ {2,6}(-., ?)?(--[a-z-]+)( [^ ]+)* *(.*)/\2:\4/p')"})
      _describe option flags
    elif [[ -z $command ]]; then
      _describe command verbs
    elif [[ $command == (get|rm) || $words[CURRENT-1] == --capture ]]; then
      compadd -- $(profctl --timeout 2s list --json 2>/dev/null |
        grep -oE '"id": ?"[[:alnum:]._-]+"' | cut -d '"' -f 4)
    fi
    ;;
esac
