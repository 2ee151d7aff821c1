#!/bin/sh
# Installs the linters for the project's shell and Python, at pinned versions.
set -eu
cd "$(dirname "$0")/../.."
mkdir -p .tools/bin

if ! command -v shellcheck >/dev/null; then
    micromamba create -q -y -p "$PWD/.tools/shellcheck" -c conda-forge shellcheck >/dev/null
    ln -sf ../shellcheck/bin/shellcheck .tools/bin/
fi

pinned='ruff==0.17.8 mypy==2.5.0'
folder=.tools/linters
[ "$(cat "$folder/pinned" 2>/dev/null)" != "$pinned" ] || exit 0
python3 -m venv --clear "$folder"
# shellcheck disable=SC2086 # one word for each package
"$folder/bin/pip" install --quiet --disable-pip-version-check $pinned
ln -sf ../linters/bin/ruff ../linters/bin/mypy .tools/bin/
echo "$pinned" >"$folder/pinned"
