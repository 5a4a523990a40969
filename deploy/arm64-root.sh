#!/bin/bash
# Usage: deploy/arm64-root.sh PACKAGE...
#
# Unpacks these arm64 packages of Debian 12 into $PROFD_TOOLS/arm64 (/opt/profd-tools/arm64), where
# `cmake --preset arm64` looks for them. Nothing is installed on the host.
# `sudo deploy/install-deps.sh arm64` runs it with the packages that profd needs.
set -euo pipefail
root=${PROFD_TOOLS:-/opt/profd-tools}/arm64

# Tells dpkg-query which package each file is from. A release finds its licences that way.
index_packages() {
  local package database=$1/var/lib/dpkg
  for package in "$1"/var/cache/apt/archives/*.deb; do
    printf '%s\nStatus: install ok unpacked\n\n' "$(dpkg-deb --field "$package")" >>"$database/status"
    dpkg-deb --fsys-tarfile "$package" | tar --list | sed 's,^\./$,/.,; s,^\.,,; s,/$,,' \
      >"$database/info/$(dpkg-deb --field "$package" Package).list"
  done
}

if [[ ${1:-} == --index ]]; then index_packages "$2" && exit; fi
[[ ! -s $root/var/lib/dpkg/status ]] || exit 0
: "${1:?no packages are named; run deploy/install-deps.sh arm64}"

rm -rf --one-file-system "$root.partial"
mkdir -p "${root%/*}"
options=$(mktemp)
trap 'rm "$options"' EXIT
apt-config dump Acquire | grep -iE 'proxy|Acquire::Check-' >"$options" || true
mmdebstrap --variant=extract --architectures=arm64 --skip=check/qemu --include="$*" \
  --extract-hook="$(printf %q "$(realpath "$0")") --index \"\$1\"" \
  --aptopt="$options" bookworm "$root.partial" </dev/null
# An absolute link would lead to the host's own files.
find "$root.partial/usr/lib" -type l -lname '/*' -print0 | while read -r -d '' link; do
  ln -sfnr "$root.partial$(readlink "$link")" "$link"
done
rm -rf --one-file-system "$root"
mv "$root.partial" "$root"
