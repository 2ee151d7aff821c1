#!/usr/bin/env bash
# Shows that each role is held to its model, before and after the spend.
#
# ADAPTER is examples/model-assignment/adapter.py, or any LoopExec fixture adapter whose
# `init --dir DIR --scenario NAME` makes DIR with a workflow.json in it.
set -euo pipefail
# shellcheck source=scripts/proof-helpers.sh
source "$(dirname -- "$0")/proof-helpers.sh"

[[ $# == 3 ]] || fail "usage: ${0##*/} BINARY ADAPTER OUTDIR"
adapter=$(program "$2")
begin "$1" "$3"
run=(run --workflow workflow.json --run-id roles --max-iterations 1 --timeout 15s --command-timeout 2s)

# scenario NAME EXIT VERIFY-EXIT
scenario() {
  local at=(--workdir "$out/$1") before
  "$adapter" init --dir "$out/$1" --scenario "$1" >"$out/$1-init.txt"
  before=$(find "$out/$1" | sort)
  expect 0 "$1-plan" models plan --workflow workflow.json "${at[@]}"
  holds "$1-plan" '.model_selection | .mode == "explicit" and [.roles[].role] == ["builder", "critic"]'
  [[ $(find "$out/$1" | sort) == "$before" ]] || fail "$1: planning wrote to the workdir"

  expect "$2" "$1-run" "${run[@]}" --detailed-exitcode "${at[@]}"
  expect 0 "$1-report" report --run-id roles "${at[@]}"
  expect "$3" "$1-audit" verify "$out/$1/.modelgov/runs/roles"
}

never_started() {
  holds "$1-run" '.accounting.settled_calls == 0'
  launched "$1" roles 0
}

scenario normal 10 0
normal=(--workdir "$out/normal")
expect 0 normal-resume "${run[@]}" --resume "${normal[@]}"
holds normal-resume '.iteration == 1 and .accounting.settled_calls == 2'
launched normal roles 1
expect 0 normal-replay replay --run-id roles "${normal[@]}"
expect 0 normal-attest attest --run-id roles "${normal[@]}"
expect 0 normal-verify attest --verify --run-id roles "${normal[@]}"
passed normal "succeeds; resumes without work; replays; verifies"

scenario budget 18 18
holds budget-run '.halt_reason == "budget_exceeded" and .failure_cause == "reservation_denied"'
never_started budget
passed budget "18 before any work"

scenario reserve-drift 19 19
holds reserve-drift-run '.failure_cause == "model_reservation_mismatch"'
never_started reserve-drift
passed reserve-drift "19 before any work"

scenario usage-drift 19 19
holds usage-drift-run '.failure_cause == "model_usage_mismatch"'
holds usage-drift-run '.accounting | .settled_calls == 2 and .settled_tokens == 10'
passed usage-drift "19, with the spend still booked"

scenario technical 12 12
holds technical-run '.check_exit == 1 and .accounting.settled_calls == 1'
passed technical "12; a skipped critic is neither drift nor a call"
