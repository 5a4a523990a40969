#!/bin/bash
# Prints the folder that holds the guest's disk and kernels, building it first if need be.
# The folder is named after this script and rootfs/, so a change to either builds a new one.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${PROFD_VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/profd/vm}

packages=(
  systemd systemd-sysv dbus kmod procps iproute2 curl strace
  ansible-core python3-apt
  # What profd's package depends on: the guest has no network to fetch it from.
  init-system-helpers libarchive13 libbpf1 libdw1 libelf1 libfmt9 libgrpc++1.51 libprotobuf32
  libprometheus-cpp-core1.0 libseccomp2 libspdlog1.10 libsqlite3-0 libssl3 libtomlplusplus3
  libzydis4.0
)
declare -A kernels=([6.1]=linux-image-cloud-amd64 [6.12]=linux-image-6.12-cloud-amd64)
# Slow under emulation, or waiting for devices that only udev would announce.
masked=(
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer
  e2scrub_reap.service fstrim.timer getty.target ldconfig.service systemd-logind.service
  systemd-pstore.service systemd-random-seed.service systemd-journal-catalog-update.service
  systemd-tmpfiles-clean.timer systemd-update-utmp.service systemd-update-utmp-runlevel.service
  modprobe@.service dev-hugepages.mount dev-mqueue.mount sys-kernel-config.mount
  sys-fs-fuse-connections.mount
)

# Unpacks a kernel without installing it. NVMe and ext4 are built in, so it needs no initramfs.
add_kernel() {
  local root=$1 out=$2 version=$3 package
  package=$(apt-cache depends "${kernels[$version]}" | awk '$1 == "Depends:" { print $2; exit }')
  mkdir "$out/unpacked"
  (cd "$out/unpacked" && apt-get -qq -o APT::Sandbox::User=root download "$package")
  dpkg-deb -x "$out"/unpacked/*.deb "$out/unpacked"
  mv "$out"/unpacked/boot/vmlinuz-* "$out/vmlinuz-$version"
  mv "$out"/unpacked/boot/config-* "$out/config-$version"
  mkdir -p "$root/usr/lib/modules"
  find "$out/unpacked" -path "*/lib/modules/${package#linux-image-}" \
    -exec mv {} "$root/usr/lib/modules/" \; -prune
  chroot "$root" depmod "${package#linux-image-}"
  rm -r "$out/unpacked"
}

build() {
  local out=$1 root=$1/root sources=() file version
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    if grep -qs bookworm "$file"; then sources+=("$file"); fi
  done
  if ((${#sources[@]} == 0)); then
    echo "The guest runs this host's binaries, so the host must be Debian 12 (bookworm)." >&2
    exit 1
  fi
  apt-config dump Acquire | grep -iE 'proxy|Acquire::Check-' >"$out/apt.conf" || true
  mmdebstrap --variant=apt --include="${packages[*]}" --aptopt="$out/apt.conf" \
    --dpkgopt=force-unsafe-io bookworm "$root" "${sources[@]}"
  rm "$out/apt.conf"
  for version in "${!kernels[@]}"; do add_kernel "$root" "$out" "$version"; done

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
image=$cache/${key:0:16}
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [[ ! -d $image ]]; then
  echo "Building the guest in $image" >&2
  rm -rf --one-file-system "$image.partial"
  mkdir "$image.partial"
  build "$image.partial" >&2
  mv "$image.partial" "$image"
fi
echo "$image"
