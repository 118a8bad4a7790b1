#!/usr/bin/env bash
# Rebuilds the bundled plugins into host/bundled/, or into the folder given.
#
# The committed bytes come from Rust 1.96.0 as conda-forge builds it, with its
# rust-std-wasm32-unknown-unknown package: set PLUGIN_RUSTC to that rustc. Any rustc with the
# wasm32-unknown-unknown target gives working plugins, but other bytes.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=$(realpath "${1:-$root/host/bundled}")
target=${CARGO_TARGET_DIR:-$root/target}
cd "$root"

names=()
for manifest in plugins/*/plugin.toml; do
  names+=("$(basename "$(dirname "$manifest")")")
done

cargo fetch --locked --quiet
# These only keep paths out of the bytes: a bundled plugin is built as the Rust scaffold is.
flags=("--remap-path-prefix=$root=.")
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
  flags+=("--remap-path-prefix=$registry=crates")
done
encoded_flags=$(IFS=$'\x1f' && echo "${flags[*]}")

for name in "${names[@]}"; do
  RUSTC=${PLUGIN_RUSTC:-rustc} CARGO_ENCODED_RUSTFLAGS=$encoded_flags \
    cargo build --locked --quiet --profile plugin --target wasm32-unknown-unknown \
    --target-dir "$target/plugins" --package "$name"
done

cargo build --locked --quiet --workspace
for name in "${names[@]}"; do
  "$target/debug/host" build "plugins/$name" -o "$out/$name.wasm" \
    --from "$target/plugins/wasm32-unknown-unknown/plugin/${name//-/_}.wasm"
done
