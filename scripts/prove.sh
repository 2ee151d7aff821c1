#!/usr/bin/env bash
# Runs all three proofs on the example adapters. Their output is kept only if one fails.
set -euo pipefail

[[ $# == 1 ]] || { echo "usage: ${0##*/} BINARY" >&2; exit 2; }
scripts=$(dirname -- "$0")
out=$(mktemp -d)
trap 'if [[ $? == 0 ]]; then rm -rf "$out"; else echo "the output is in $out" >&2; fi' EXIT

for example in model-assignment creative-workflow; do
  echo "$example"
  "$scripts/$example-proof.sh" "$1" "$scripts/../examples/$example/adapter.py" "$out/$example"
done
echo shared-allowance
"$scripts/shared-allowance-proof.sh" "$1" "$out/shared-allowance"
