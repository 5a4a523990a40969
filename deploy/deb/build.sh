#!/bin/bash
# Usage: deploy/deb/build.sh [BUILD_DIR [OUTPUT_DIR [REVISION]]]
#
# Packages a finished build (default: build) and prints the path of the .deb, which fits the
# distribution release that it was built on. It needs no root. DEB_BUILD_OPTIONS=nostrip keeps the
# programs' symbols, and DEBEMAIL names the maintainer.
set -euo pipefail
umask 022
here=$(cd "$(dirname "$0")" && pwd)
if [[ ${1:-} == -* ]]; then
  sed -n '2,/^set /s/^# \?//p' "$0"
  exit
fi

fail() {
  echo "$*" >&2
  exit 1
}

build=${1:-build}
output=${2:-$build}
for program in profd profd-worker profctl; do
  [[ -x $build/bin/$program ]] ||
    fail "$build/bin/$program is missing; run: cmake -B $build && cmake --build $build"
done
[[ -w $build ]] || fail "$(id -un) cannot write to $build; run: sudo chown -R $(id -un) $build"
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")-${3:-1}
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-profd developers} <${DEBEMAIL:-profd@packages.invalid}>"

work=$(mktemp -d)
# Naming the component spares install_manifest.txt, which `sudo cmake --install` leaves to root.
trap 'rm -rf "$work" "$build/install_manifest_Unspecified.txt"' EXIT
root=$work/debian/profd
strip=(--strip)
if [[ ${DEB_BUILD_OPTIONS:-} == *nostrip* ]]; then strip=(); fi
DESTDIR=$root cmake --install "$build" --prefix /usr --component Unspecified \
  "${strip[@]}" >/dev/null
gzip -9n "$root"/usr/share/man/man*/*
# Where Debian's zsh looks.
mv "$root"/usr/share/zsh/{site-functions,vendor-completions}

echo 'Source: profd' >"$work/debian/control"
mkdir "$root/DEBIAN"
libraries=$(cd "$work" && dpkg-shlibdeps -O debian/profd/usr/bin/*)

cat >"$root/DEBIAN/control" <<END
Package: profd
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --exclude=DEBIAN "$root" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, init-system-helpers (>= 1.54), passwd
Suggests: libdebuginfod1, linux-perf
Section: admin
Priority: optional
Description: flight recorder for CPU profiles
 profd samples every CPU all the time and keeps the recent past in memory and
 on disk. After a spike, profctl gives the profile of it as perf.data, pprof,
 folded stacks or a flame graph.
END
install -m 755 "$here"/{postinst,prerm,postrm} "$root/DEBIAN"
(
  cd "$root"
  find etc -type f -printf '/%p\n' >DEBIAN/conffiles
  find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
)

mkdir -p "$output"
package=$output/profd_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
