#!/bin/sh
# Installs Debian's PostgreSQL server. The tests start clusters of their own, on loopback.
set -eu

for server in /usr/lib/postgresql/*/bin/postgres; do
  [ -x "$server" ] && exit 0
done
command -v postgres >/dev/null && exit 0

sudo=$([ "$(id -u)" = 0 ] || echo sudo)
apt() { $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"; }
apt update
apt install -y --no-install-recommends postgresql >/dev/null
