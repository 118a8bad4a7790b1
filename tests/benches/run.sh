#!/usr/bin/env bash
# Runs the benchmark against its peers. Needs Linux, Node 24, nginx and GNU time on PATH, a rustc with the
# wasm32-unknown-unknown target as `rustc` or PLUGIN_RUSTC, and a valkey-server as VALKEY_SERVER.
# Arguments choose groups of rows, which speed/main.rs names. Default: all.
set -euo pipefail
cd "$(dirname "$0")/../.."

export tools=${XDG_CACHE_HOME:-$HOME/.cache}/prompt-host-ci
# shellcheck source=/dev/null
. .ci/tools/openclaw.sh
cargo bench --locked --workspace --profile dist --bench speed -- "$@"
