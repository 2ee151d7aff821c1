#!/bin/sh
# Installs the agent CLIs that tests/real runs, at pinned versions, into .tools/agents.
# They stay off PATH: only that harness starts them, with loopback as their only network.
set -eu
cd "$(dirname "$0")/../.."

pinned='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 opencode-ai@1.19.5 @google/gemini-cli@0.72.0'
folder=.tools/agents
[ "$(cat "$folder/pinned" 2>/dev/null)" != "$pinned" ] || exit 0

mkdir -p "$folder"
# shellcheck disable=SC2086 # one word for each package
npm install --prefix "$folder" --no-save --ignore-scripts --no-audit --no-fund --loglevel=error $pinned

# The install scripts only pick each package's program for this machine, so do that here.
platform=$(node -p 'process.platform + "-" + process.arch')
mkdir -p "$folder/programs"
link() { ln -sf "$2" "$folder/programs/$1" && test -x "$folder/programs/$1"; }
link claude "../node_modules/@anthropic-ai/claude-code-$platform/claude"
link codex ../node_modules/@openai/codex/bin/codex.js
link opencode "../node_modules/opencode-$platform/bin/opencode"
link gemini ../node_modules/.bin/gemini
link node "$(node -p process.execPath)"
echo "$pinned" >"$folder/pinned"
