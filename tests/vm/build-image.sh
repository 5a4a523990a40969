#!/bin/bash
# Usage: tests/vm/build-image.sh [amd64|arm64]
#
# Prints the folder that holds the guest's disk and kernels, building it first if need be.
# The folder is named after this script and rootfs/, so a change to either builds a new one.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${PROFD_VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/profd/vm}
architecture=${1:-amd64}

packages=(systemd systemd-sysv dbus kmod procps iproute2 curl strace init-system-helpers passwd)
# What the package of 0.1.0 depends on: the guest has no network to fetch it from.
released=(
  libarchive13 libdw1 libelf1 libfmt9 libgrpc++1.51 libprotobuf32 libprometheus-cpp-core1.0
  libseccomp2 libspdlog1.10 libsqlite3-0 libssl3 libtomlplusplus3
)
# What an installation from the build folder needs as well. A package brings its own libraries.
linked=(libbpf1 libicu72 libzydis4.0)
# VERSION=RELEASE/PACKAGE
kernels=("6.1=bookworm/linux-image-cloud-$architecture")
case $architecture in
  amd64)
    packages+=("${released[@]}" "${linked[@]}")
    packages+=(ansible-core python3-apt containerd crun docker.io podman runc)
    kernels+=(5.10=bullseye/linux-image-cloud-amd64 6.12=bookworm/linux-image-6.12-cloud-amd64)
    ;;
  arm64)
    packages+=('?essential' mawk openssl python3 redis-server redis-tools sqlite3 xz-utils)
    kernels+=(6.12=trixie/linux-image-cloud-arm64)
    ;;
  *) echo "No guest for $architecture." >&2 && exit 2 ;;
esac
# Slow under emulation, or waiting for devices that only udev would announce.
masked=(
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer
  e2scrub_reap.service fstrim.timer getty.target ldconfig.service systemd-logind.service
  systemd-pstore.service systemd-random-seed.service systemd-journal-catalog-update.service
  systemd-tmpfiles-clean.timer systemd-update-utmp.service systemd-update-utmp-runlevel.service
  modprobe@.service dev-hugepages.mount dev-mqueue.mount sys-kernel-config.mount
  sys-fs-fuse-connections.mount systemd-firstboot.service
)

# bootstrap RELEASE FOLDER OPTION...
bootstrap() {
  mmdebstrap --architectures="$architecture" --skip=check/qemu --aptopt="$out/apt.conf" \
    "${@:3}" "$1" "$2" </dev/null
}

# Unpacks a kernel without installing it. NVMe and ext4 are built in, so it needs no initramfs.
add_kernel() {
  local version=${1%=*} source=${1#*=} unpacked=$out/unpacked release
  # Debian 11's security updates have left the mirrors.
  # shellcheck disable=SC2016 # For the hook's shell.
  bootstrap "${source%/*}" "$unpacked" --variant=extract --include="${source#*/}" \
    --setup-hook='sed -i /bullseye-security/d "$1/etc/apt/sources.list"'
  release=$(basename "$unpacked"/boot/vmlinuz-*)
  release=${release#vmlinuz-}
  mv "$unpacked/boot/vmlinuz-$release" "$out/vmlinuz-$version"
  mv "$unpacked/boot/config-$release" "$out/config-$version"
  mkdir -p "$root/usr/lib/modules"
  find "$unpacked" -path "*/lib/modules/$release" -exec mv {} "$root/usr/lib/modules/" \; -prune
  depmod -b "$root" "$release"
  rm -rf --one-file-system "$unpacked"
}

# The host cannot run the packages' scripts, so this does the little of them that matters.
unpack_foreign_root() {
  local folder
  bootstrap bookworm "$root" --variant=extract --include="$(IFS=,; echo "${packages[*]}")"
  for folder in bin sbin lib; do
    cp -a --remove-destination "$root/$folder/." "$root/usr/$folder"
    rm -r "${root:?}/$folder"
    ln -s "usr/$folder" "$root/$folder"
  done
  cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
  cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
  ln -s mawk "$root/usr/bin/awk"
  echo force-depends >"$root/etc/dpkg/dpkg.cfg.d/unpacked"
}

build() {
  local out=$1 root=$1/root kernel
  apt-config dump Acquire | grep -iE 'proxy|Acquire::Check-' >"$out/apt.conf" || true
  if [[ $architecture == amd64 ]]; then
    bootstrap bookworm "$root" --variant=apt --include="${packages[*]}" --dpkgopt=force-unsafe-io
    # A case starts the runtime that it needs.
    rm "$root"/etc/systemd/system/*.wants/{containerd,docker,podman}* "$root"/etc/rc?.d/*docker
  else
    unpack_foreign_root
  fi
  for kernel in "${kernels[@]}"; do add_kernel "$kernel"; done
  rm "$out/apt.conf"

  cp -r "$here/rootfs/." "$root"
  echo guest >"$root/etc/hostname"
  echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
  rm -f "$root"/etc/apt/sources.list "$root"/etc/apt/sources.list.d/* "$root/etc/resolv.conf"
  systemd-machine-id-setup --root="$root"
  systemctl --quiet --root="$root" enable test-agent.service
  systemctl --quiet --root="$root" mask "${masked[@]}"
  mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" "$out/disk.img" 6G
  rm -rf --one-file-system "$root"
}

key=$(cd "$here" && find build-image.sh rootfs -type f | sort | xargs sha256sum | sha256sum)
image=$cache/$architecture-${key:0:16}
mkdir -p "$cache"
exec 9>"$cache/$architecture.lock"
flock 9
if [[ ! -d $image ]]; then
  echo "Building the guest in $image" >&2
  rm -rf --one-file-system "$image.partial"
  mkdir "$image.partial"
  build "$image.partial" >&2
  mv "$image.partial" "$image"
fi
echo "$image"
