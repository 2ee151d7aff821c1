#!/usr/bin/env bash
# Shows that separate runs draw on one allowance, and that a run without a slot starts no child.
set -euo pipefail
# shellcheck source=scripts/proof-helpers.sh
source "$(dirname -- "$0")/proof-helpers.sh"

[[ $# == 2 ]] || fail "usage: ${0##*/} BINARY OUTDIR"
example=$(absolute "$(dirname -- "$0")/../examples/model-assignment/adapter.py")
begin "$1" "$2"
mkdir "$out/store"

# policy SCOPE: two calls, one for each role.
policy() {
  jq -n --arg scope "$1" \
    '{schema_version: 1, $scope, max_calls: 2, phase_limits: {builder: 1, critic: 1}}' >"$out/$1.policy"
}

used_up() {
  expect 0 "$1-status" budget status --store-dir "$out/store" --policy "$out/$1.policy"
  holds "$1-status" '.budget_scope | .used == 2 and .remaining == 0'
}

# The work asks for its own slot, with `budget reserve`, before it starts its child.
policy by-command
export BINARY=$binary OUT=$out
# ask RUN PHASE EXIT
ask() {
  mkdir "$out/$1"
  # shellcheck disable=SC2016 # The work's own shell expands these.
  RUN=$1 PHASE=$2 expect "$3" "$1" run --workdir "$out/$1" --run-id "$1" --once \
    --check 'test -e child-ran' --exec '
      "$BINARY" budget reserve --json --store-dir "$OUT/store" --policy "$OUT/by-command.policy" \
        --phase "$PHASE" --call-id "$RUN/1" >"$OUT/$RUN-reserve.json" && touch child-ran
      echo $? >reserve-exit'
}
ask first builder 0
ask second critic 0
ask third builder 12
[[ $(cat "$out/third/reserve-exit") == 18 && ! -e $out/third/child-ran ]] || fail "third: got a slot"
holds third-reserve '.halt_reason == "budget_exceeded"'
used_up by-command
passed "budget reserve" "two runs get a slot each; a third gets 18"

# modelgov claims the slots, for two workdirs that share a run id.
policy by-run
for name in one two; do
  "$example" init --dir "$out/$name"
  jq --slurpfile policy "$out/by-run.policy" --arg store_dir "$out/store" \
    '.metering.call_scope = ($policy[0] | del(.schema_version)) + {$store_dir}' \
    "$out/$name/workflow.json" >"$out/$name/shared.json"
done
expect 0 one run --workdir "$out/one" --workflow shared.json --run-id local
expect 18 two run --workdir "$out/two" --workflow shared.json --run-id local
holds two '.failure_cause == "shared_call_allowance_exhausted"'
launched one local 1
launched two local 0
used_up by-run
passed call_scope "one run takes both slots; the next gets 18 before any work"
