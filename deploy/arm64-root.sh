#!/bin/bash
# Usage: sudo deploy/arm64-root.sh
#
# Unpacks Debian 12's arm64 libraries into $PROFD_TOOLS/arm64 (/opt/profd-tools/arm64), where
# `cmake --preset arm64` looks for them. Nothing is installed on the host.
set -euo pipefail
root=${PROFD_TOOLS:-/opt/profd-tools}/arm64
libraries=(
  libstdc++-12-dev libbenchmark-dev libgmock-dev libgtest-dev musl-dev
  libabsl-dev libarchive-dev libboost1.81-dev libbpf-dev libcli11-dev libdebuginfod-dev
  libdw-dev libelf-dev libzydis-dev
  libfmt-dev libgrpc++-dev libiberty-dev libicu-dev liblzma-dev libprotobuf-dev libseccomp-dev
  libspdlog-dev libsqlite3-dev libssl-dev libsystemd-dev libtomlplusplus-dev libxxhash-dev
  libzstd-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
)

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

rm -rf --one-file-system "$root.partial"
mkdir -p "${root%/*}"
options=$(mktemp)
trap 'rm "$options"' EXIT
apt-config dump Acquire | grep -iE 'proxy|Acquire::Check-' >"$options" || true
mmdebstrap --variant=extract --architectures=arm64 --skip=check/qemu --include="${libraries[*]}" \
  --extract-hook="$(printf %q "$(realpath "$0")") --index \"\$1\"" \
  --aptopt="$options" bookworm "$root.partial" </dev/null
# An absolute link would lead to the host's own files.
find "$root.partial/usr/lib" -type l -lname '/*' -print0 | while read -r -d '' link; do
  ln -sfnr "$root.partial$(readlink "$link")" "$link"
done
rm -rf --one-file-system "$root"
mv "$root.partial" "$root"
