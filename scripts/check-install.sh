#!/usr/bin/env bash
# Installs the last commit outside the checkout, from its package and from git, and runs the demo
# and the proofs on each binary. The builds are unoptimised and share CARGO_TARGET_DIR.
set -euo pipefail

project=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$project/target}
[[ $CARGO_TARGET_DIR == /* ]] || CARGO_TARGET_DIR=$PWD/$CARGO_TARGET_DIR
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# check NAME SOURCE CARGO-INSTALL-ARGUMENT...
check() {
  local name=$1 source=$2 binary=$scratch/$1/bin/modelgov
  shift 2
  cargo install --quiet --debug --locked --root "$scratch/$name" "$@"
  env -i HOME="$scratch/$name" PATH=/usr/bin:/bin "$binary" demo
  "$source/scripts/prove.sh" "$binary"
  echo "installed from $name: the demo and the proofs pass"
}

git clone --quiet "$project" clone
# Installing it is the build that `cargo package` would otherwise do to verify it.
cargo package --quiet --locked --no-verify --manifest-path clone/Cargo.toml --target-dir packaged
mkdir unpacked
tar -xzf packaged/package/modelgov-*.crate -C unpacked --strip-components 1

check package "$scratch/unpacked" --path unpacked
check git "$scratch/clone" --git "file://$scratch/clone" modelgov
