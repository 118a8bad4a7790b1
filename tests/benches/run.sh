#!/usr/bin/env bash
# Runs the benchmark against its peers. Needs Linux, Node 24, Python, nginx, unshare and GNU time on PATH, a rustc
# with the wasm32-unknown-unknown target as `rustc` or PLUGIN_RUSTC, and a valkey-server as VALKEY_SERVER.
# Arguments choose groups of rows, which speed/main.rs names. Default: all.
set -euo pipefail
cd "$(dirname "$0")/../.."

export tools=${XDG_CACHE_HOME:-$HOME/.cache}/prompt-host-ci
# shellcheck source=/dev/null
. .ci/tools/openclaw.sh
[ -x "$tools/vllm-router/bin/pip" ] || python3 -m venv "$tools/vllm-router"
"$tools/vllm-router/bin/pip" install -q vllm-router==0.1.17
export VLLM_ROUTER=$tools/vllm-router/bin/vllm-router
cargo bench --locked --workspace --profile dist --bench speed -- "$@"
