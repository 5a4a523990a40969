#!/bin/bash
# Usage: archive_in_root.sh DEBUGINFOD_PORT
# Runs in a minimal root that archive.sh made, and changes it.
set -euo pipefail
cd /test
# shellcheck source=tests/e2e/install/expect.sh
source expect.sh
trap stop_jobs EXIT
top='/opt/any where: at all'
export PATH=/test/bin:$PATH DEBIAN_FRONTEND=noninteractive

start_profd() {
  profd --socket /test/socket --state-dir /test/state --config /dev/null "$@" &
  daemon=$!
  await profctl --socket /test/socket status
}

stop_profd() {
  kill "$daemon"
  wait "$daemon"
}

libraries_of() { sed -n 's,^[^/]*\(/.*\.so\b.*\),\1,p' "/proc/$1/maps" | sort -u; }

check_quickstart() {
  local text
  if command -v cc || command -v perf; then fail "the root is not minimal"; fi
  text=$(profd-quickstart)
  echo "$text"
  text=${text#*'$ profctl explain'}
  expect "threads of shop waited for a lock in \`look_up_price\`" "$text"
  expect "running in \`regex_backtrack\`, under \`reload_prices\`" "$text"
}

# Only glibc may be the host's, and it must be where the host's is the newer.
check_libraries() {
  local bundled host glibc="$top/lib/profd/glibc/" worker pid foreign
  bundled=$(sed -n 's/^libc6 glibc \([0-9.]*\).*/\1/p' "$top/share/doc/profd/licenses/README")
  host=$(getconf GNU_LIBC_VERSION)
  if dpkg --compare-versions "${host#* }" ge "$bundled"; then glibc=-linux-gnu/; fi
  start_profd
  [[ $(<"/proc/$daemon/comm") == profd ]] || fail "the daemon is named $(<"/proc/$daemon/comm")"
  worker=$(grep -l "^PPid:.$daemon\$" /proc/[0-9]*/status 2>/dev/null | cut -d/ -f3 || true)
  expect $'Uid:\t65534' "$(<"/proc/$worker/status")"
  for pid in "$daemon" "$worker"; do
    expect "${glibc}libc.so.6" "$(libraries_of "$pid")"
    foreign=$(libraries_of "$pid" | grep -Ev "^$top/|/(libc\.so|libm\.so|ld-linux)" || true)
    [[ -z $foreign ]] || fail "it uses the host's $foreign"
  done
  stop_profd
}

check_what_commands_inherit() {
  local show='env; ls /proc/self/fd; grep -E "^Sig(Blk|Ign)" /proc/self/status; echo "$@"'
  local command=(/bin/sh -c "$show" sh '' 'two words')
  start_profd
  env -i A=b "${command[@]}" >direct
  env -i A=b "$top/bin/profctl" --socket /test/socket snapshot --no-buildid-cache -o perf.data \
    -- "${command[@]}" >through_profctl 2>snapshot.log
  diff direct through_profctl
  stop_profd
}

check_time_zone() {
  start_profd
  expect +05:45 "$(TZ=Asia/Kathmandu profctl --socket /test/socket status)"
  stop_profd
}

# GROUP GID
check_group() {
  start_profd --set "server.group=$1"
  [[ $(stat -c %g /test/socket) == "$2" ]] || fail "the socket is not $1's"
  expect "group $1 may" "$(setpriv --reuid 9 --regid 9 --clear-groups \
    profctl --socket /test/socket status 2>&1 || true)"
  stop_profd
}

# Neither group is in /etc/group.
check_groups_of_other_sources() {
  sed -i 's/^\(passwd\|group\):.*/\1: compat systemd extrausers/' /etc/nsswitch.conf
  echo 'extra:x:7001:' >/var/lib/extrausers/group
  check_group extra 7001
  # Debian 11's systemd reads no such files.
  if dpkg --compare-versions "$(dpkg-query -W -f '${Version}' libnss-systemd)" ge 249; then
    mkdir -p /etc/userdb
    echo '{"groupName": "records", "gid": 7002}' | tee /etc/userdb/{records,7002}.group
    check_group records 7002
  fi
}

check_debuginfod() {
  install -d -o nobody /test/fetched
  DEBUGINFOD_URLS=http://localhost:$1 DEBUGINFOD_CACHE_PATH=/test/fetched \
    "$top/bin/profd-worker" --fetch-debuginfo abcdef0123
  expect 'debug information' "$(</test/fetched/abcdef0123/debuginfo)"
}

mkdir -p "$top" bin
tar -xf profd-*.tar.gz -C "$top" --strip-components=1
ln -sf "$top"/bin/* bin
check_quickstart
check_libraries
check_what_commands_inherit

apt-get -qq update
apt-get -qq install --no-install-recommends ./profd_*.deb \
  libdebuginfod1 libnss-extrausers libnss-systemd tzdata >/dev/null
expect 'profd ' "$(/usr/bin/profd --version)"
check_time_zone
check_groups_of_other_sources
check_debuginfod "$1"
