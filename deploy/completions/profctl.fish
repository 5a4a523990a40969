# Completion of profctl for fish. Commands and options come from its --help.

function __profctl_commands
    profctl --help | sed -nE '/ommands:$/,/^$/s/^  ([a-z]+) +/\1\t/p'
end

function __profctl_command
    set -l names (__profctl_commands | cut -f 1)
    for word in (commandline -opc)
        contains -- $word $names; and echo $word; and return 0
    end
    return 1
end

function __profctl_words
    set -l typed (commandline -opc)
    set -l word (commandline -ct)
    set -l command (__profctl_command)
    if set -l end (contains -i -- -- $typed)
        set -e typed[1..$end]
        complete -C (string join -- ' ' (string escape -- $typed) "$word")
        return
    end
    switch $typed[-1]
        case -o --output -i --input --baseline-input --socket --hosts-file --cert --key --ca
            __fish_complete_path $word
        case --format
            string split ' ' 'perf pprof folded html bundle'
        case --by
            string split ' ' 'function line stack binary process thread parent user cgroup container pod reason'
        case --reason
            string split ' ' 'cpu throttled lock condition disk memory network pipe child sleep poll stopped other'
        case --sort
            string split ' ' 'self total'
        case --host
            __fish_print_hostnames
        case --pid
            __fish_complete_pids
        case --tid
            ps -eLo tid= | string trim
        case --user
            __fish_complete_users
        case --comm
            ps -eo comm=
        case --unit
            systemctl list-units --plain --no-legend -t service,scope,slice | cut -d ' ' -f 1
        case --container --pod
            profctl --timeout 2s top --by (string sub -s 3 -- $typed[-1]) --last 2m --limit 2000 2>/dev/null |
                awk '/ (CONTAINER|POD)$/ { rows = 1; next } !NF { rows = 0 } rows && !/]$/ { print $NF }'
        case --cgroup
            __fish_complete_directories /sys/fs/cgroup/(string trim -l -c / -- $word) | cut -c 15-
        case '*'
            if string match -q -- '-*' $word
                profctl $command --help | sed -nE 's/^ {2,6}(-., ?)?(--[a-z-]+)( [^ ]+)* *(.*)/\2\t\4/p'
            else if test -z "$command"
                __profctl_commands
            else if contains $command get rm; or test $typed[-1] = --capture
                profctl --timeout 2s list --json 2>/dev/null | string match -rga '"id": ?"([\w.-]+)"'
            end
    end
end

complete -c profctl -f -a '(__profctl_words)'
