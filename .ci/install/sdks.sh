#!/bin/sh
# Installs the providers' Python SDKs that tests/real runs inside an adapter, into .tools/sdks.
set -eu
cd "$(dirname "$0")/../.."

pinned='anthropic==2.25.0 openai==3.77.0 boto3==1.45.11'
folder=.tools/sdks
[ "$(cat "$folder/pinned" 2>/dev/null)" != "$pinned" ] || exit 0

python3 -m venv --clear "$folder"
# shellcheck disable=SC2086 # one word for each package
"$folder/bin/pip" install --quiet --disable-pip-version-check $pinned
echo "$pinned" >"$folder/pinned"
