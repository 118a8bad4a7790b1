# shellcheck shell=bash
# The real OpenClaw: a client of the gateway, and the benchmark's peer.
export OPENCLAW_MODULES=${tools:?}/openclaw/node_modules
if ! grep -qs '"version": "2026.9.6"' "$OPENCLAW_MODULES/openclaw/package.json"; then
  npm install --prefix "$tools/openclaw" --ignore-scripts --no-audit --no-fund --loglevel error openclaw@2026.9.6
fi
