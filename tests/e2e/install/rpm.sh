#!/bin/bash
# Usage: rpm.sh PACKAGES_FOLDER DEBIAN_RELEASE
# Installs, upgrades and removes the .rpm, in a fresh root that has rpm and systemd's tools.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/e2e/install/expect.sh
source "$here/expect.sh"
root=$(mktemp -d /var/tmp/profd-rpm.XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
release=$2
in_root() { "$here/../../fresh-root.sh" --release "$release" --root "$root" "$1" | tail -n +2; }

in_root 'apt-get -qq update; apt-get -qq install --no-install-recommends rpm systemd >/dev/null'
cp "$1"/profd-*.rpm "$root/first.rpm"
cp "$1"/next/profd-*.rpm "$root/next.rpm"

# The shell is dpkg's, so rpm cannot know of it.
needs=$(in_root 'rpm -qp --requires /first.rpm | grep -v ^rpmlib | sort -u')
[[ $needs == /bin/sh ]] || fail "it requires $needs"
if in_root 'rpm -qp --provides /first.rpm' | grep -v ^profd; then fail "it provides libraries"; fi
rpm='rpm --force-debian --nodeps'

in_root "$rpm --install /first.rpm; rpm --verify --nodeps profd; profd --check-config"
expect enabled "$(in_root 'systemctl is-enabled profd')"
expect 2107000001 "$(in_root 'getent group profd >/dev/null; id -u profd-command')"

echo 'labels.rack = "r7"' >"$root/etc/profd/profd.toml"
install -D /dev/null "$root/var/lib/profd/captures/kept"
in_root "$rpm --upgrade /next.rpm"
[[ $(in_root 'rpm -q --qf "%{RELEASE}\n" profd') == 2 ]] || fail "it was not upgraded"
expect r7 "$(in_root 'profd --print-config')"
expect enabled "$(in_root 'systemctl is-enabled profd')"
in_root "systemctl disable profd; $rpm --upgrade --oldpackage /first.rpm"
expect disabled "$(in_root 'systemctl is-enabled profd || true')"

in_root "systemctl enable profd; $rpm --erase profd"
expect r7 "$(<"$root/etc/profd/profd.toml.rpmsave")"
[[ -e $root/var/lib/profd/captures/kept ]] || fail "the state is gone"
left=$(find "$root"/{usr,etc/systemd} -name '*profd*' -o -name '*profctl*')
[[ -z $left ]] || fail "it left $left"
