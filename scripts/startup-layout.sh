#!/usr/bin/env bash
# Rewrites scripts/startup.ld from the functions that `models plan` runs on the examples.
# Needs valgrind. A stale list costs only speed, so run this when the benchmark's `plan` rows creep up.
set -euo pipefail

project=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
binary=${1:?usage: $0 BINARY, built with CARGO_PROFILE_RELEASE_STRIP=false cargo build --release}
binary=$(realpath "$binary")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

trace() {
  env -i HOME="$scratch" "$(command -v valgrind)" --quiet --tool=callgrind --demangle=no \
    --compress-strings=no --callgrind-out-file="$scratch/trace.%p" "$binary" "$@" >/dev/null
}
for workflow in "$project"/examples/*/{modelgov.yaml,workflow.json}; do
  trace models plan --workdir "${workflow%/*}" --workflow "$workflow"
done

{
  echo '/* Written by startup-layout.sh. */'
  echo 'SECTIONS { .text.startup : {'
  # A symbol ends in a hash, which changes from build to build.
  sed -nE "s/^fn=(_ZN.*)17h[0-9a-f]{16}E.*/\1/p" "$scratch"/trace.* | LC_ALL=C sort -u |
    sed -E 's/.*/*(.text*.&17h*)/'
  # The standard library's own.
  echo '*(.text*._R*)'
  echo '} } INSERT BEFORE .text;'
} >"$project/scripts/startup.ld"
