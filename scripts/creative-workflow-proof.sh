#!/usr/bin/env bash
# Shows scores, candidates and a strict dollar cap at work.
#
# ADAPTER is examples/creative-workflow/adapter.py, or any LoopExec fixture adapter whose
# `init --dir DIR --scenario NAME` makes DIR with a workflow.json in it.
set -euo pipefail
# shellcheck source=scripts/proof-helpers.sh
source "$(dirname -- "$0")/proof-helpers.sh"

[[ $# == 3 ]] || fail "usage: ${0##*/} BINARY ADAPTER OUTDIR"
adapter=$(program "$2")
begin "$1" "$3"

# scenario NAME DOLLARS EXIT LAST-ITERATION CALLS
scenario() {
  local at=(--workdir "$out/$1" --run-id creative)
  "$adapter" init --dir "$out/$1" --scenario "$1" >"$out/$1-init.txt"
  expect "$3" "$1-run" run --workflow workflow.json --max-iterations 4 --budget-usd "$2" "${at[@]}"
  holds "$1-run" ".iteration == $4 and .accounting.total_calls == $5"
  expect 0 "$1-report" report "${at[@]}"
  expect "$3" "$1-audit" verify "$out/$1/.modelgov/runs/creative"
  [[ $1 == stale ]] || expect 0 "$1-replay" replay "${at[@]}"
}

scenario convergence 3 0 3 9
holds convergence-run '.accounting.total_microusd == 1350000'
passed convergence "reaches the target on the third attempt"

scenario budget 0.9 18 2 3
holds budget-run '.failure_cause == "reservation_denied" and .accounting.total_microusd == 450000'
launched budget creative 1
passed budget "18 before an attempt whose worst case does not fit"

scenario regression 3 0 3 9
grep -q candidate_restored "$out/regression/.modelgov/runs/creative/ledger.jsonl" ||
  fail "regression: the ledger records no restoration"
passed regression "a worse attempt is rolled back"

scenario stale 3 13 1 3
holds stale-run '.failure_cause == "score_evidence_invalid"'
passed stale "13 for a score of other files"

scenario technical 3 0 2 5
passed technical "a broken attempt pays for no critic"

scenario cap 3 12 4 12
passed cap "12 after four attempts below the target"
