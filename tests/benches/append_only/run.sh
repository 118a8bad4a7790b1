#!/usr/bin/env bash
# Measures append-only on a real llama-server. Needs Linux on x86-64, Python 3.11 and micromamba.
# Arguments choose parts: `turns`, `answers`. Default: both.
# HOST_UNDER_TEST names a `host` binary to measure, in place of a `dist` build of this checkout.
set -euo pipefail

profile=dist
if [ -n "${HOST_UNDER_TEST:-}" ]; then
  HOST_UNDER_TEST=$(realpath -e "$HOST_UNDER_TEST")
  profile=dev
fi
cd "$(dirname "$0")/../../.."

export tools=${XDG_CACHE_HOME:-$HOME/.cache}/prompt-host-ci
[ -x "$tools/venv/bin/pip" ] || python3 -m venv "$tools/venv"
PATH=$tools/venv/bin:$PATH
# shellcheck source=/dev/null
. .ci/tools/llama.sh
smollm2 360M a10cc1512eabd3dde888204e902eca88bddb4951
cargo bench --locked --workspace --profile "$profile" --bench append_only -- "$@"
