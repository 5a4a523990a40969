#!/bin/bash
# Usage: archive.sh PACKAGES_FOLDER DEBIAN_RELEASE
# Takes the .tar.gz and the .deb into a fresh minimal root, and runs archive_in_root.sh there.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/e2e/install/expect.sh
source "$here/expect.sh"
work=$(mktemp -d /var/tmp/profd-release.XXXXXX)
trap 'stop_jobs; rm -rf --one-file-system "$work"' EXIT
in_root=("$here/../../fresh-root.sh" --release "$2" --root "$work/root")

# All that a debuginfod server is, for one file.
mkdir -p "$work/served/buildid/abcdef0123"
echo 'debug information' >"$work/served/buildid/abcdef0123/debuginfo"
python3 -u -m http.server --bind 127.0.0.1 --directory "$work/served" 0 >"$work/server.log" &
await grep port "$work/server.log"
port=$(sed -n 's/.* port \([0-9]*\) .*/\1/p' "$work/server.log")

"${in_root[@]}" 'mkdir /test'
cp "$1"/profd{-*.tar.gz,_*.deb} "$here"/{archive_in_root,expect}.sh "$work/root/test"
"${in_root[@]}" "/test/archive_in_root.sh $port"
