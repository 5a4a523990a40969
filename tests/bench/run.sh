#!/bin/bash
# Usage: sudo tests/bench/run.sh [--build DIR] [MEASUREMENT]...
#
# Measures profd beside perf, on an otherwise idle machine, and exits 1 if a target is missed.
# It installs and builds what it needs, unless --build names an optimized build with tests.
# See --help for the measurements, and docs/performance.md for the method.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=${here%/tests/bench}

if [[ $EUID == 0 && " $* " != *" --build"* && " $* " != *" --help "* && " $* " != *" -h "* ]]; then
  "$root/tests/run.sh" deps build >&2
fi
exec python3 -B "$here/bench.py" --build "$root/build-release" "$@"
