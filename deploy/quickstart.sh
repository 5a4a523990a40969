#!/bin/bash
# Usage: sudo deploy/quickstart.sh [--bin DIR] [--keep DIR]
#        sudo profd-quickstart [--keep DIR]
#
# Starts a private profd, runs a small shop that has an incident, and asks profd what happened.
# Nothing is left running. In a checkout, it first installs the dependencies and builds in build/.
#   --bin DIR   uses the profd and profctl in DIR, and neither installs nor builds
#   --keep DIR  leaves the snapshot and its HTML report in DIR
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source_dir=${here%/*}
bin='' keep='' work='' daemon=''
# A release has this script and the built shop in lib/profd/demo.
if [[ -x $here/shop ]]; then bin=$(realpath "$here/../../../bin"); fi

fail() {
  echo "quickstart: $*" >&2
  exit 1
}

step() { printf '\n== %s\n' "$*"; }

now() { date -u +%FT%T.%3NZ; }

# Shows a command as one would type it, and runs it.
show() {
  echo "\$ $*"
  "$@"
}

# HOME keeps the build-id cache that these two share out of root's own.
profctl() { HOME=$work "$bin/profctl" --socket "$work/profd.sock" "$@"; }
perf() { HOME=$work command perf "$@"; }

clean_up() {
  local status=$?
  if [[ $daemon ]]; then
    kill "$daemon" 2>/dev/null || true
    wait "$daemon" || true
    if ((status != 0)); then sed 's/^/profd: /' "$work/profd.log" >&2; fi
  fi
  if [[ $work ]]; then rm -rf "$work"; fi
}

# The folder goes to the checkout's owner, who can then build and package in it without root.
build() (
  folder=$source_dir/build
  mkdir -p "$folder"
  trap 'chown -hR --reference="$source_dir" "$folder"' EXIT
  [[ -f $folder/CMakeCache.txt ]] || cmake -S "$source_dir" -B "$folder" -G Ninja
  cmake --build "$folder" --parallel "$(nproc)" --target profd profctl
)

start_daemon() {
  local deadline=$((SECONDS + 60))
  : >profd.toml
  "$bin/profd" --config profd.toml --socket "$work/profd.sock" --state-dir "$work/state" \
    >profd.log 2>&1 &
  daemon=$!
  until profctl status >/dev/null 2>&1; do
    kill -0 "$daemon" 2>/dev/null || fail "profd did not start; its log follows"
    ((SECONDS < deadline)) || fail "profd was not ready within a minute; its log follows"
    sleep 0.2
  done
}

# A profd that has just started reads the symbols of all that it samples, at a low priority.
await_symbols() {
  local deadline=$((SECONDS + 120)) reading='"symbols": [{][^}]*"pending": "[1-9]'
  while [[ $(profctl status --json) =~ $reading ]] && ((SECONDS < deadline)); do sleep 0.5; done
}

while (($#)); do
  case $1 in
    --bin) bin=$(realpath "${2:?--bin needs a directory}") && shift ;;
    --keep) keep=$(realpath -m "${2:?--keep needs a directory}") && shift ;;
    -h | --help) sed -n '2,/^set /s/^# \?//p' "$0" && exit ;;
    *) fail "no such option: $1; see --help" ;;
  esac
  shift
done
((EUID == 0)) || fail "profd samples every CPU, which needs root; use sudo"

if [[ -z $bin ]]; then
  step "Installing the dependencies"
  "$source_dir/deploy/install-deps.sh" build demo
  step "Building"
  bin=$source_dir/build/bin
  build
fi
[[ -x $bin/profd && -x $bin/profctl ]] || fail "$bin does not hold profd and profctl"

trap clean_up EXIT
work=$(mktemp -d -t profd-quickstart.XXXXXX)
cd "$work"
if [[ -x $here/shop ]]; then
  cp "$here/shop" .
else
  cc -O2 -pthread -o shop "$here/demo_load.c"
fi

step "Starting a private profd"
start_daemon

step "Running a small shop for 15 seconds, with no profiler attached. It hangs for 5 of them."
began=$(now)
query=(--since "$began" --comm shop)
./shop
await_symbols

step "It has exited. What was it doing?"
show profctl top --limit 10 "${query[@]}"

step "The same past as a perf.data file, read by perf"
show profctl snapshot "${query[@]}"
if perf --version >/dev/null 2>&1; then
  echo '$ perf report'
  perf report --stdio --quiet --no-children -g none --sort comm,sym --percent-limit 2 | grep .
else
  echo "This host has no perf. The file is for any that has."
fi

if [[ $keep ]]; then
  step "Keeping perf.data and profile.html in $keep"
  profctl snapshot "${query[@]}" -o profile.html
  mkdir -p "$keep"
  install -m 600 -o "${SUDO_UID:-0}" -g "${SUDO_GID:-0}" --backup=numbered \
    perf.data profile.html "$keep"
fi

step "Why did it hang? explain is told neither when, nor in which process."
show profctl explain --since "$began" --limit 1

step "Done. docs/install.md says how to run profd as a service."
