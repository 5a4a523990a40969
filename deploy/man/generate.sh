#!/bin/bash
# Usage: generate.sh TEMPLATE BIN_DIR OUTPUT [EMULATOR...]
#
# Fills a manual page in from the programs themselves, so that it cannot fall behind them. A line
# "@HELP PROGRAM" becomes that program's --help, "@COMMANDS" the help of each of profctl's commands,
# and "@CONFIG" the shipped config file.
set -eu
here=$(dirname "$0")
template=$1 bin=$2 output=$3 emulator=("${@:4}")

run() { "${emulator[@]}" "$bin/$1" "${@:2}"; }

version=$(run profd --version)

help_as_roff() {
  text=$(run "$1" ${2:+"$2"} --help)
  # Each command's help repeats the connection options.
  printf '%s\n' "$text" | sed "${2:+/^Connection:/,/^\$/d}" | awk -f "$here/help-to-roff.awk"
}

commands() {
  run profctl --help | sed -nE '/ommands:$/,/^$/s/^  ([a-z]+)[ ,].*/\1/p'
}

mkdir -p "$(dirname "$output")"
while IFS= read -r line; do
  case $line in
    .TH*) printf '%s "" "%s"\n' "$line" "$version" ;;
    '@HELP '*) help_as_roff "${line#* }" ;;
    @COMMANDS)
      for command in $(commands); do
        printf '.SH "PROFCTL %s"\n' "$(echo "$command" | tr '[:lower:]' '[:upper:]')"
        help_as_roff profctl "$command"
      done
      ;;
    @CONFIG) sed 's/\\/\\e/g; s/-/\\-/g; s/^/\\\&/' "$here/../../config/profd.toml" ;;
    *) printf '%s\n' "$line" ;;
  esac
done <"$template" >"$output.partial"
mv "$output.partial" "$output"
