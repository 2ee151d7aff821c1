#!/bin/sh
# Installs the LiteLLM gateway that tests/real puts between the witness and the test provider, into .tools/litellm.
set -eu
cd "$(dirname "$0")/../.."

pinned='litellm[proxy]==1.108.36'
folder=.tools/litellm
[ "$(cat "$folder/pinned" 2>/dev/null)" != "$pinned" ] || exit 0

python3 -m venv --clear "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile "$pinned"
echo "$pinned" >"$folder/pinned"
