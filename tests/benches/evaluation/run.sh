#!/usr/bin/env bash
# Compares smol-terse.md with no overlay on SmolLM2-360M, with the promptfoo configuration of `host new`.
# Needs Linux on x86-64, Python 3.11, Node 24, micromamba, curl, jq, iproute2 and `host` on PATH.
set -euo pipefail
cd "$(dirname "$0")/../../.."
here=$PWD/tests/benches/evaluation

if [ "${1:-}" != --offline ]; then
  export tools=${XDG_CACHE_HOME:-$HOME/.cache}/prompt-host-ci
  [ -x "$tools/venv/bin/pip" ] || python3 -m venv "$tools/venv"
  PATH=$tools/venv/bin:$PATH
  # shellcheck source=/dev/null
  . .ci/tools/llama.sh && . .ci/tools/promptfoo.sh
  smollm2 360M a10cc1512eabd3dde888204e902eca88bddb4951
  # With only loopback, the fixed ports are free and promptfoo's telemetry reaches nothing.
  exec unshare --net --map-root-user "$here/run.sh" --offline
fi

ip link set lo up
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
cd "$work"
host new smol-terse --lang markdown >/dev/null
cd smol-terse
cp "$here/smol-terse.md" .

"$LLAMA_SERVER" --model "$SMOLLM2_360M" --port 8080 --offline --parallel 1 --threads 1 \
  --cache-type-k f32 --cache-type-v f32 --flash-attn off --temp 0 --n-predict 100 2>../llama.log &
host serve --config eval/host.toml --upstream http://127.0.0.1:8080/v1 >../host.log 2>&1 &
curl --silent --fail --retry 120 --retry-delay 1 --retry-all-errors http://127.0.0.1:7878/v1/health >/dev/null

# 100 says that some answer was wrong, which is a result.
HOME=$work PROMPTFOO_DISABLE_TELEMETRY=1 PROMPTFOO_DISABLE_UPDATE=1 "$PROMPTFOO" eval \
  -c eval/promptfooconfig.yaml --tests "$here/questions.csv" -j 1 --no-table -o ../results.json >&2 || [ $? = 100 ]

jq -r '.results.results
  | if all(.namedScores.arm == 1) then . else error("a reply was of the wrong arm, or failed") end
  | (group_by(.testIdx) | map(map(select(.success).provider.label) | select(length == 1)[0])) as $alone
  | "| arm | questions | right | right in this arm alone | output tokens |", "|---|---|---|---|---|",
    (group_by(.provider.label)[] | .[0].provider.label as $arm
    | "| \($arm) | \(length) | \(map(select(.success)) | length) | \($alone | map(select(. == $arm)) | length) | \(map(.response.tokenUsage.completion) | add) |")
' ../results.json
