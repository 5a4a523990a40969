#!/bin/bash
# Usage: sudo tests/soak/run.sh [--build DIR] [MINUTES]
#
# Keeps two daemons under strain for three hours, or MINUTES, and exits 1 if their use of the host
# does not level off or a name is wrong. It installs and builds what it needs, unless --build names
# a build with tests. See docs/testing.md.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=${here%/tests/soak}

if [[ $EUID == 0 && " $* " != *" --build"* && " $* " != *" --help "* && " $* " != *" -h "* ]]; then
  "$root/tests/run.sh" deps build >&2
fi
PYTHONPATH=$root/tests/bench exec python3 -B "$here/soak.py" --build "$root/build-release" "$@"
