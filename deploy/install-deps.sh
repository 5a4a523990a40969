#!/bin/bash
# Usage: deploy/install-deps.sh [build|demo|test|arm64|full|lint]...
#
# Installs what is missing of these sets on Debian 12 or 13, and starts no service.
#   build  compiles and packages profd (the default)
#   demo   adds perf, for the quickstart
#   test   adds what tests/run.sh needs
#   arm64  adds what `cmake --preset arm64` needs
#   full   adds what tests/run.sh --full needs
#   lint   compiles profd and runs .ci/lint
# Tools that Debian lacks come from conda-forge into $PROFD_TOOLS (/opt/profd-tools), provided
# that micromamba is on PATH.
set -euo pipefail

# Of A|B, the first that the distribution has is installed. A| may be missing.
libraries=(
  libabsl-dev libarchive-dev 'libboost1.83-dev|libboost1.81-dev' libbpf-dev
  libcli11-dev libdebuginfod-dev libdw-dev libelf-dev libzydis-dev
  libfmt-dev libgrpc++-dev libiberty-dev libicu-dev liblzma-dev libprotobuf-dev libseccomp-dev
  libspdlog-dev libsqlite3-dev libssl-dev libsystemd-dev libtomlplusplus-dev libxxhash-dev
  libzstd-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
)
build=(
  build-essential ccache clang-19 cmake ninja-build pkg-config
  patchelf rpm protobuf-compiler protobuf-compiler-grpc "${libraries[@]}"
)
demo=('linux-perf|linux-tools-generic')
test_build=(
  'binutils-gold|' gcc-multilib golang-go libbenchmark-dev libgmock-dev libgtest-dev lld rustc
)
test=(
  # Readers and peers that profd is tested against.
  'chromium|chromium-browser' curl 'firefox-esr|firefox' 'hotspot|' jq openssl prometheus
  prometheus-alertmanager python3 python3-grpcio python3-protobuf sqlite3 xz-utils zstd
  # Loads, and ways to look at them.
  'bpftool|linux-tools-common' debuginfod iproute2 libpython3-dev nginx nodejs
  'openjdk-17-jdk-headless|default-jdk-headless' postgresql procps
  'python3-lib2to3|python3-fissix' redis-server redis-tools strace
  # Tools that link, read or rewrite programs.
  'bolt-16|bolt-19' dwz llvm mold musl-tools
  # The package and the guest.
  bash-completion fish groff-base zsh
  ca-certificates debian-archive-keyring e2fsprogs git kmod mmdebstrap qemu-system-x86 qemu-utils
  systemd
)
arm64=(binutils-aarch64-linux-gnu debian-archive-keyring lld-19 mmdebstrap qemu-user)
# These are unpacked from Debian 12, which has the last choice of each library.
arm64_root=(libstdc++-12-dev libbenchmark-dev libgmock-dev libgtest-dev musl-dev "${libraries[@]##*|}")
full=(libc6-dbg libclang-rt-19-dev qemu-system-arm)
lint=(clang-format-19 clang-tidy-19 git mypy nodejs python3 shellcheck)
# Builds of Node.js other than Debian's bring their own.
command -v npm >/dev/null || lint+=(npm)
# Debian starts and enables these on installation. Tests run their own copies.
services=(nginx postgresql prometheus prometheus-alertmanager redis-server)

# PROGRAM=PACKAGE, or PROGRAM=PACKAGE=VERSION for a program that Debian has too. That one gets a
# prefix of its own and a link named PROGRAM, so that it does not hide Debian's.
conda_test=(grpcurl=grpcurl samply=samply go1.26=go=1.26)
conda_full=(etcd=etcd kube-apiserver=kubernetes-server kubectl=kubernetes-client rclone=rclone)
for version in 3.{8..14}; do conda_full+=("conda-python$version=python=$version"); done
for version in 11 17 21 25; do conda_full+=("conda-java$version=openjdk=$version"); done

fail() {
  echo "install-deps: $*" >&2
  exit 1
}

# If there is none and one is needed, apt is left to say so.
first_available() {
  local choice
  while [[ $1 == *'|'* ]]; do
    choice=${1%%|*}
    if [[ $(LC_ALL=C apt-cache policy "$choice") == "$choice:"*'Candidate: '[0-9]* ]]; then
      set -- "$choice"
    else
      set -- "${1#*|}"
    fi
  done
  if [[ $1 ]]; then echo "$1"; fi
}

# Runs in a subshell, whose end puts the policy and the new services back as they were.
apt_install() (
  policy=/usr/sbin/policy-rc.d new_services=()
  for service in "${services[@]}"; do
    if [[ " $* " == *" $service "* ]]; then new_services+=("$service"); fi
  done
  # shellcheck disable=SC2317 # Called by the trap.
  restore() {
    for service in "${new_services[@]}"; do
      if [[ -e /etc/init.d/$service ]]; then update-rc.d "$service" disable; fi
    done
    rm -f "$policy"
    if [[ -e $policy.profd ]]; then mv "$policy.profd" "$policy"; fi
  }
  if ((${#new_services[@]})); then
    if [[ -e $policy && ! -e $policy.profd ]]; then mv "$policy" "$policy.profd"; fi
    trap restore EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  apt-get -qq -o DPkg::Lock::Timeout=300 update
  mapfile -t chosen < <(for package; do first_available "$package"; done)
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
    install --no-install-recommends "${chosen[@]}" </dev/null
)

install_debian_packages() {
  local installed package choice missing=()
  command -v dpkg-query >/dev/null || fail "this is not Debian; install the equivalents of: $*"
  installed=$(dpkg-query -W -f '${db:Status-Status}:${Package} ')
  for package; do
    for choice in ${package//|/ }; do
      if [[ " $installed" == *" installed:$choice "* ]]; then continue 2; fi
    done
    missing+=("$package")
  done
  # What may be missing is no reason to install.
  [[ "${missing[*]} " =~ [^|\ ]\  ]] || return 0
  ((EUID == 0)) || fail "run this as root to install: ${missing[*]}"
  echo "Installing ${missing[*]}"
  apt_install "${missing[@]}"
}

conda_install() {
  local prefix=$1 verb=create
  if [[ -d $prefix/conda-meta ]]; then verb=install; fi
  echo "Installing ${*:2} into $prefix"
  micromamba "$verb" --yes --quiet --prefix "$prefix" --channel conda-forge "${@:2}"
}

install_conda_tools() {
  local prefix=${PROFD_TOOLS:-/opt/profd-tools} tool program package missing=() apart=()
  for tool; do
    if [[ -x $prefix/bin/${tool%%=*} ]]; then continue; fi
    if [[ $tool == *=*=* ]]; then apart+=("$tool"); else missing+=("${tool#*=}"); fi
  done
  ((${#missing[@]} + ${#apart[@]})) || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Not installing" "${missing[@]}" "${apart[@]#*=}" \
      "from conda-forge, since micromamba is not on PATH."
    return 0
  fi
  if ((${#missing[@]})); then conda_install "$prefix" "${missing[@]}"; fi
  for tool in "${apart[@]}"; do
    program=${tool%%=*} package=${tool#*=}
    conda_install "$prefix/$program" "$package"
    package=${package%=*}
    ln -sf "../$program/bin/${package/openjdk/java}" "$prefix/bin/$program"
  done
}

packages=("${build[@]}") tools=()
for set in "${@:-build}"; do
  case $set in
    build) ;;
    demo) packages+=("${demo[@]}") ;;
    test | full)
      packages+=("${demo[@]}" "${test_build[@]}" "${test[@]}")
      tools+=("${conda_test[@]}")
      if [[ $set == full ]]; then packages+=("${arm64[@]}" "${full[@]}") tools+=("${conda_full[@]}"); fi
      ;;
    arm64) packages+=("${arm64[@]}") ;;
    lint) packages+=("${test_build[@]}" "${lint[@]}") ;;
    -h | --help) sed -n '2,/^set /s/^# \?//p' "$0" && exit ;;
    *) fail "no such set: $set; see --help" ;;
  esac
done
install_debian_packages "${packages[@]}"
install_conda_tools "${tools[@]}"
if [[ " $* " =~ \ (arm64|full)\  ]]; then "$(dirname "$0")/arm64-root.sh" "${arm64_root[@]}"; fi
if [[ " $* " == *" lint "* ]]; then
  npm ci --prefix "$(dirname "$0")/../.ci" --ignore-scripts --no-audit --no-fund --loglevel=error
fi
