#!/bin/bash
# every.sh SECONDS TIMES COMMAND...: a periodic job, which first runs part of a period from now.
period=$1 times=$2
shift 2
sleep $((RANDOM % period))
while true; do
  for ((i = 0; i < times; i++)); do
    "$@" >/dev/null
  done
  sleep "$period"
done
