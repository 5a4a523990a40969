#!/bin/bash
# Usage: check.sh BUILD_DIR
# Installs into a private prefix, reads the manual pages there, and completes in the real shells.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
export PATH=$prefix/bin:$PATH HOME=$prefix LC_ALL=C.UTF-8

# shellcheck source=tests/e2e/install/expect.sh
source "$here/expect.sh"

page() {
  groff -man -ww -Tascii -P-cbou -rHY=0 "$prefix/share/man/man${1##*.}/$1" 2>"$prefix/warnings"
  [[ ! -s $prefix/warnings ]] || fail "$1: $(<"$prefix/warnings")"
}

cmake --install "$1" --prefix "$prefix" >/dev/null
profd --check-config --config "$prefix/etc/profd/profd.toml"
expect "ExecStart=$prefix/bin/profd --config" "$(<"$prefix/lib/systemd/system/profd.service")"
echo '# edited' >"$prefix/etc/profd/profd.toml"
cmake --install "$1" --prefix "$prefix" >/dev/null
expect '# edited' "$(<"$prefix/etc/profd/profd.toml")"

text=$(page profctl.1)
for word in 'PROFCTL SNAPSHOT' 'PROFCTL DIFF' '--last D' 'Exit status'; do expect "$word" "$text"; done
text=$(page profd.8)
expect --check-config "$text"
text=$(page profd.toml.5)
expect '[[trigger]]' "$text"

for shell in bash zsh fish; do
  while IFS='|' read -r typed completed; do
    expect "$completed" "$(zsh -f "$here/press_tab.zsh" "$shell" "$prefix/share" "$typed")"
  done <<'END'
profctl sna|profctl snapshot
profctl --socket x snapshot --only|snapshot --only-command
profctl snapshot --format bu|--format bundle
profctl top --by cg|--by cgroup
profctl top --by th|--by thread
profctl top --user roo|--user root
profctl snapshot -- whoam|-- whoami
END
done
expect 'buffer.memory=' "$(zsh -f "$here/press_tab.zsh" bash "$prefix/share" 'profd --set buffer.me')"
