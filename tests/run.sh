#!/bin/bash
# Usage: sudo tests/run.sh [--full] [STEP]... [-- CTEST_OPTION...]
#
# Installs, builds and tests profd. Without a STEP, it runs deps, build, test and vm.
#   deps     installs what is missing
#   build    builds the release preset in build-release/
#   unit     runs the unit tests that need no root
#   test     runs the unit and end-to-end tests
#   vm       runs the tests that need a machine of their own, in QEMU on Linux 6.1
#   vm-6.12  the same on Linux 6.12
#   vm-5.10  checks what works on Debian 11's Linux 5.10
#   arm64    cross-compiles into build-arm64/, and tests that in QEMU on Linux 6.1 and 6.12
#   asan     builds and tests with AddressSanitizer and UndefinedBehaviorSanitizer
#   tsan     builds and tests with ThreadSanitizer
#   fuzz     builds the fuzz targets and runs each for five minutes
#   soak     keeps two daemons under strain for three hours
# Only build and unit run without root.
# --full adds the slow, packaging and deployment tests, and without a STEP runs every step.
# $PROFD_BUILD_DIR names another build for test, vm and soak. See docs/testing.md.
set -euo pipefail
self=$(realpath "$0")
release=$(realpath -m "${PROFD_BUILD_DIR:-${self%/*}/../build-release}")
cd "${self%/*}/.."

export PATH=$PATH:/usr/sbin:/sbin:${PROFD_TOOLS:-/opt/profd-tools}/bin
full='' steps=() ctest_options=() left_out=()
# Suites that only --full runs, and tests that measure and so run alone.
slow='^[^.]+\.([^./]+/)?Full[A-Z]'
quiet=Quiet
# Unit tests that open perf events, start the sandboxed worker or act as another user.
needs_root='^(unit_(binaries|containers|rings|symbols|worker)|triggers_test)\.'
needs_root+='|^unit_recorder\.(Hooks|Shares)'
# TOOL:TESTS. Debian has none of these, or too old a one.
conda_tests=(grpcurl:Grpcurl samply:Samply go1.26:Go126 hotspot:Readers.Hotspot)
conda_full_tests=(
  rclone:FullUpload {etcd,kube-apiserver,kubectl}:FullKubernetes
  conda-python3.{8..14}:FullPython conda-java{11,17,21,25}:FullJava
)

fail() {
  echo "tests/run.sh: $*" >&2
  exit 2
}

# Sets `excluded` to a pattern for the tests that are not to run.
choose_tests() {
  local entry needs=("${conda_tests[@]}")
  excluded=$slow left_out=()
  if [[ $full ]]; then
    excluded='^$'
    needs+=("${conda_full_tests[@]}")
  fi
  for entry in "${needs[@]}"; do
    if command -v "${entry%:*}" >/dev/null; then continue; fi
    [[ -z ${CI:-} ]] || fail "${entry%:*} is missing, and CI leaves no test out; install micromamba"
    excluded+="|${entry#*:}"
    left_out+=("*${entry#*:}* (needs ${entry%:*})")
  done
}

run_ctest() {
  local build=$1 alone status=0
  [[ -f $build/CTestTestfile.cmake ]] || fail "$build has no tests; run the build step first"
  choose_tests
  local ctest=(ctest --test-dir "$build" --output-on-failure --no-tests=error)
  if ((${#ctest_options[@]})); then
    "${ctest[@]}" -E "$excluded" "${ctest_options[@]}"
    return
  fi
  # Every test's daemon samples every CPU, so more at once gains little.
  "${ctest[@]}" -E "$excluded|$quiet" --parallel 2 || status=$?
  alone=$("${ctest[@]}" -E "$excluded" -R "$quiet" --show-only)
  if [[ $alone == *'#'* ]]; then "${ctest[@]}" -E "$excluded" -R "$quiet" || status=$?; fi
  return "$status"
}

run_unit_tests() {
  local slow="$slow|$needs_root" full=''
  local ctest_options=(-L unit --parallel "$(nproc)" "${ctest_options[@]}")
  run_ctest "$release"
}

build_preset() {
  cmake --preset "$1" --log-level=WARNING && cmake --build --preset "$1" --parallel "$(nproc)"
}

# Measurements mean nothing under a sanitizer, and the slow tests would take hours.
run_sanitized() {
  local full='' slow="$slow|$quiet"
  build_preset "$1" && (unset PROFD_FULL_TESTS && run_ctest "build-$1")
}

run_arm64() {
  local kernel
  deploy/install-deps.sh full && build_preset arm64 || return
  for kernel in arm64-6.1 arm64-6.12; do
    PROFD_BUILD_DIR=$release tests/vm/run.py --build build-arm64 --kernel $kernel --full || return
  done
}

run_step() {
  case $1 in
    deps) deploy/install-deps.sh test ${full:+full} ;;
    build) build_preset release ;;
    unit) run_unit_tests ;;
    test) run_ctest "$release" ;;
    vm) tests/vm/run.py --build "$release" --kernel 6.1 ${full:+--full} ;;
    vm-*) tests/vm/run.py --build "$release" --kernel "${1#vm-}" ${full:+--full} ;;
    arm64) run_arm64 ;;
    asan | tsan) run_sanitized "$1" ;;
    fuzz) tests/fuzz/run.sh ;;
    soak) tests/soak/run.sh --build "$release" ;;
  esac
}

while (($#)); do
  case $1 in
    --full) full=1 && export PROFD_FULL_TESTS=1 ;;
    deps | build | unit | test | vm | vm-5.10 | vm-6.12 | arm64 | asan | tsan | fuzz | soak)
      steps+=("$1")
      ;;
    --) ctest_options=("${@:2}") && break ;;
    -h | --help) sed -n '2,/^set /s/^# \?//p' "$self" && exit ;;
    *) fail "no such step or option: $1; see --help" ;;
  esac
  shift
done
if ((${#steps[@]} == 0)); then
  steps=(deps build test vm)
  if [[ $full ]]; then steps+=(vm-5.10 vm-6.12 arm64 asan tsan fuzz soak); fi
fi
for step in "${steps[@]}"; do
  [[ $EUID == 0 || $step == build || $step == unit ]] || fail "the step $step needs root; use sudo"
done

summary=() failed=0
for step in "${steps[@]}"; do
  echo "== $step"
  began=$SECONDS result=ok
  run_step "$step" || result=FAILED failed=1
  summary+=("$(printf '%-8s %-7s %4d s' "$step" "$result" $((SECONDS - began)))")
  if [[ $result == FAILED && ($step == deps || $step == build) ]]; then break; fi
done
printf '%s\n' '== summary' "${summary[@]}"
if ((${#left_out[@]})); then
  printf 'Left out: %s\n' "${left_out[@]}"
  echo "To run them, put these tools on PATH, or micromamba, which gets them from conda-forge."
fi
exit "$failed"
