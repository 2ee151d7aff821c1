#!/usr/bin/env bash
# Type-checks the crate, tests included, for macOS from any host. It links and runs nothing.
set -euo pipefail
cd -- "$(dirname -- "$0")/.."

target=aarch64-apple-darwin
rustup target list --installed | grep -qx $target || rustup target add $target

# Overriding a crate's native library skips its build script, which would need Apple's SDK.
overrides=()
libraries=$(cargo metadata --locked --format-version 1 --filter-platform $target |
  jq -r '.packages[].links // empty')
for library in $libraries; do
  overrides+=(--config "target.$target.$library.rustc-link-lib=[]")
done
cargo check --locked --all-targets --target $target "${overrides[@]}"
