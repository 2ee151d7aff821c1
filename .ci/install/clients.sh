#!/bin/sh
# Installs aider and LangChain, which tests/real runs through `modelgov exec`, into .tools/aider and .tools/langchain.
set -eu
cd "$(dirname "$0")/../.."

# They bring 150 packages, which uv installs several times faster than pip.
uv=.tools/uv/bin/uv
install() {
    folder=.tools/$1
    shift
    [ "$(cat "$folder/pinned" 2>/dev/null)" != "$*" ] || return 0
    [ -x "$uv" ] || python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --target .tools/uv uv==0.14.0
    python3 -m venv --clear --without-pip "$folder"
    "$uv" pip install --quiet --no-cache --system-certs --python "$folder/bin/python" "$@"
    echo "$*" >"$folder/pinned"
}

install aider aider-chat==0.86.2
install langchain langchain-anthropic==1.9.3 langchain-openai==1.8.11
