#!/bin/bash
# Usage: sudo tests/fresh-root.sh [--release NAME] [--root DIR] [COMMAND]...
#
# Runs the README's two commands, or each COMMAND, on a clone of HEAD in a fresh minimal Debian
# root. The root shares the host's kernel, network and package sources, and nothing else.
#   --release NAME  such as trixie (Debian 13); by default bookworm (12)
#   --root DIR      keeps the root in DIR, and goes on with one that is already there
set -euo pipefail
self=$(realpath "$0")
source_dir=${self%/*/*}

fail() {
  echo "tests/fresh-root.sh: $*" >&2
  exit 2
}

make_root() {
  local options
  options=$(mktemp)
  apt-config dump Acquire | grep -iE 'proxy|Acquire::Check-' >"$options" || true
  mmdebstrap --variant=minbase --aptopt="$options" --dpkgopt=force-unsafe-io "$release" "$root"
  rm "$options"
  cp /etc/hosts "$root/etc/hosts"
}

# In a mount namespace of its own. A chroot would not do, since tests make namespaces too.
enter_root() {
  local folder
  mount --bind "$root" "$root"
  for folder in proc sys dev; do mount --rbind "/$folder" "$root/$folder"; done
  cd "$root"
  pivot_root . mnt
  umount --lazy /mnt
  cd /profd
  exec env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin bash -ec "$1"
}

root='' release=bookworm
while [[ ${1:-} == -* ]]; do
  case $1 in
    -h | --help) sed -n '2,/^set /s/^# \?//p' "$self" && exit ;;
    --enter) root=$2 && enter_root "$3" ;;
    --release) release=${2:?--release needs a name} && shift 2 ;;
    --root) root=$(realpath -m "${2:?--root needs a directory}") && shift 2 ;;
    *) fail "no such option: $1; see --help" ;;
  esac
done
((EUID == 0)) || fail "making a root takes root; use sudo"
command -v mmdebstrap >/dev/null || fail "mmdebstrap is missing; run deploy/install-deps.sh test"
(($#)) || set -- deploy/quickstart.sh tests/run.sh

if [[ -z $root ]]; then
  root=$(mktemp -d /var/tmp/profd-root.XXXXXX)
  trap 'rm -rf --one-file-system "$root"' EXIT
fi
[[ -x $root/usr/bin/apt-get ]] || make_root
[[ -d $root/profd ]] || git init --quiet "$root/profd"
git -C "$root/profd" fetch --quiet "$source_dir" HEAD
git -C "$root/profd" checkout --quiet --detach FETCH_HEAD

for command; do
  echo "== $command, in $root"
  unshare --mount "$self" --enter "$root" "$command"
done
