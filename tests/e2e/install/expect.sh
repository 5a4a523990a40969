# shellcheck shell=bash
# What this folder's scripts share.

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

expect() {
  [[ $2 == *"$1"* ]] || fail "no \"$1\" in: $2"
}

stop_jobs() {
  local job
  for job in $(jobs -p); do kill "$job" || true; done
  wait
}

await() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.2
  done
}
