#!/usr/bin/env bash
# Fuzzes one parser: run.sh TARGET [SECONDS]. The targets are the folders here. Needs a C++ compiler.
# Put each finding in its target's folder, and `cargo test` will replay it.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=${CARGO_TARGET_DIR:-target}
RUSTC_WORKSPACE_WRAPPER=$PWD/tests/fuzz/instrument.sh \
  cargo build --locked --release --workspace --example fuzz --features libfuzzer-sys
mkdir -p "$target/fuzz/$1"
FUZZ_TARGET=$1 "$target/release/examples/fuzz" -max_total_time="${2:-300}" -timeout=10 \
  -print_final_stats=1 -artifact_prefix="$target/fuzz/$1-" "$target/fuzz/$1" "tests/fuzz/$1"
