#!/bin/bash
# Usage: mixed.sh SECONDS [COMMAND]...
#
# The mixed load: Redis with its benchmark, g++ -O2 in a loop, and Python encoding JSON, all the
# distribution's builds. Each COMMAND runs beside them.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
export TMPDIR=$work PATH=/usr/bin:/bin

# Each job gets a process group, so that its children end with it.
set -m
groups=()
start() {
  "$@" </dev/null >/dev/null &
  groups+=("-$!")
  disown
}
stop() {
  trap '' TERM INT # A second signal must not leave the load running.
  kill -KILL -- "${groups[@]}" 2>/dev/null || true
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 0' TERM INT

compile() {
  while g++ -O2 -S -o "$work/out.s" "$here/inventory.cpp"; do :; done
}
query() {
  until [[ -S $work/redis.sock ]]; do sleep 0.05; done
  redis-benchmark -s "$work/redis.sock" -q -l -r 10000 -n 50000 -t set,get,incr,sadd,zadd,hset
}

start redis-server --port 0 --unixsocket "$work/redis.sock" --dir "$work" --save ''
start query
start compile
start python3 -B "$here/encode_json.py"
for command in "${@:2}"; do start sh -c "exec $command"; done
sleep "$1" &
groups+=("-$!")
wait $!
