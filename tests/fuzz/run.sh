#!/bin/bash
# Usage: tests/fuzz/run.sh [--no-build] [SECONDS] [TARGET]...
#
# Builds the fuzz preset, and runs each TARGET (by default all) for SECONDS of CPU time (300).
# Logs, findings and the corpus, from which the next run goes on, are in build-fuzz/runs/TARGET/.
set -euo pipefail
self=$(realpath "$0")
cd "${self%/*}/../.."

case ${1:-} in -h | --help) sed -n '2,/^set /s/^# \?//p' "$self" && exit ;; esac
seconds=300 build=1
if [[ ${1:-} == --no-build ]]; then build='' && shift; fi
if [[ ${1:-} =~ ^[0-9]+$ ]]; then seconds=$((10#$1)) && shift; fi
mapfile -t known < <(sed -n 's/^profd_fuzzer(\([a-z_]*\) .*/\1/p' tests/fuzz/CMakeLists.txt)
(($#)) || set -- "${known[@]}"
for target; do
  [[ " ${known[*]} " == *" $target "* ]] && continue
  echo "tests/fuzz/run.sh: no such target: $target; choose from: ${known[*]}" >&2
  exit 2
done

if [[ $build ]]; then
  cmake --preset fuzz --log-level=WARNING
  cmake --build build-fuzz --parallel "$(nproc)" --target "${@/#/fuzz_}"
fi

# In memory, since some targets write and sync files.
TMPDIR=$(mktemp -d -p /dev/shm profd-fuzz-XXXXXX)
export TMPDIR UBSAN_OPTIONS=print_stacktrace=1 ASAN_SYMBOLIZER_PATH=/usr/bin/addr2line
export ASAN_OPTIONS=quarantine_size_mb=32:handle_abort=1
pid=''
trap '[[ -z $pid ]] || kill "$pid"; rm -rf "$TMPDIR"' EXIT

failed=0 ticks=$(getconf CLK_TCK)
for target; do
  run=build-fuzz/runs/$target
  mkdir -p "$run/corpus"
  "build-fuzz/bin/fuzz_$target" "--seeds=$run/corpus" -artifact_prefix="$run/" -timeout=60 \
    -use_value_profile=1 -print_funcs=0 -print_final_stats=1 "$run/corpus" >"$run/log" 2>&1 &
  pid=$! used=0 result=ok
  # libFuzzer's own limit is on elapsed time, which says little on a busy machine.
  while sleep 1 && read -ra stat 2>/dev/null <"/proc/$pid/stat"; do
    used=$(((stat[13] + stat[14]) / ticks))
    if ((used >= seconds)); then kill -USR1 "$pid" 2>/dev/null || true; fi
  done
  wait "$pid" || result="FAILED, see $run/log" failed=1
  pid=''
  awk -v target="$target" -v used="$used" -v result="$result" '
    $3 == "cov:" { edges = $4 }
    $1 == "stat::number_of_executed_units:" { runs = $2 }
    END { printf "%-13s %4d CPU s %9d inputs %6d edges  %s\n", target, used, runs, edges, result }
  ' "$run/log"
done
exit "$failed"
