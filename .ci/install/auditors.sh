#!/bin/sh
# Installs the outside programs that check modelgov's receipts, pages and example job.
set -eu
cd "$(dirname "$0")/../.."
tools=$PWD/.tools
mkdir -p "$tools/bin"

missing=
for pair in chromium:chromium cmark-gfm:cmark-gfm jq:jq openssl:openssl ssh-keygen:openssh-client; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ]; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get -qq -o DPkg::Lock::Timeout=300 update
    # shellcheck disable=SC2086 # one word for each package
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install -y --no-install-recommends $missing fonts-inter >/dev/null
fi

if [ ! -x "$tools/bin/cosign" ] || [ ! -x "$tools/bin/actionlint" ]; then
    rm -rf "$tools/auditors"
    micromamba create -q -y -p "$tools/auditors" -c conda-forge cosign actionlint >/dev/null
    ln -sf ../auditors/bin/cosign ../auditors/bin/actionlint "$tools/bin/"
fi
