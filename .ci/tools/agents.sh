# shellcheck shell=bash
# The coding agents of tests/tests/agents, at the versions that docs/agents.md names, and what keeps them offline.
apt_install git iproute2 util-linux
agents=(
  @anthropic-ai/claude-code@2.1.358
  @earendil-works/pi-coding-agent@1.10.0
  @kilocode/cli-linux-x64@7.7.9
  @openai/codex@0.177.3
  @qwen-code/qwen-code@0.24.4
  opencode-ai@1.19.5
)
if [ "$(cat "${tools:?}/agents/.specs" 2>/dev/null)" != "${agents[*]}" ]; then
  rm -rf "$tools/agents"
  npm install --prefix "$tools/agents" --no-audit --no-fund --loglevel error "${agents[@]}"
  # The package of Kilo Code's binary declares no command.
  ln -s ../@kilocode/cli-linux-x64/bin/kilo "$tools/agents/node_modules/.bin/kilo"
  echo "${agents[*]}" >"$tools/agents/.specs"
fi
export AGENT_MODULES=$tools/agents/node_modules
