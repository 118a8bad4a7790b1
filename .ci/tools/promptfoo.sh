# shellcheck shell=bash
# The evaluation tool that the scaffolds have a configuration for.
export PROMPTFOO=${tools:?}/promptfoo/node_modules/.bin/promptfoo
if ! grep -qs '"version": "0.126.0"' "$tools/promptfoo/node_modules/promptfoo/package.json"; then
  npm install --prefix "$tools/promptfoo" --no-audit --no-fund --loglevel error promptfoo@0.126.0
fi
