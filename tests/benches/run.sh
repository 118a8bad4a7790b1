#!/usr/bin/env bash
# Runs the benchmark against its peers. Needs Linux, Node 24, nginx and GNU time on PATH.
# Arguments choose rows: `warm`, `process`, `call`, `threads`, `gateway`. Default: all.
set -euo pipefail
cd "$(dirname "$0")/../.."

export tools=${XDG_CACHE_HOME:-$HOME/.cache}/prompt-host-ci
# shellcheck source=/dev/null
. .ci/tools/openclaw.sh
cargo build --locked --release --workspace
cargo bench --locked --workspace --bench speed -- "$@"
