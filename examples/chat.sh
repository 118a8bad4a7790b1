#!/usr/bin/env bash
# Sends three turns to the gateway, as an agent with a clock in its system text would, and prints
# what each reply says about the cache. It needs curl 7.84 or later, and jq.
#
#     examples/chat.sh [BASE-URL]
set -euo pipefail
url=${1:-http://127.0.0.1:7878/v1}
rules=$(cat "$(dirname "$0")/workspace/AGENTS.md")
conversation=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
reply=$(mktemp)
trap 'rm -f "$reply"' EXIT

history='[]'
for time in 09:00 09:05 09:10; do
  history=$(jq '. + [{role: "user", content: "Go on."}]' <<<"$history")
  body=$(jq --arg system "Current time: $time"$'\n\n'"$rules" \
    '{model: "gpt-5.4", messages: ([{role: "system", content: $system}] + .)}' <<<"$history")
  outcome=$(curl -fsS "$url/chat/completions" --json "$body" -o "$reply" \
    -H "X-Prompt-Host-Conversation: $conversation" -w '%header{x-prompt-host-cache}')
  cached=$(jq -r '.usage | "\(.prompt_tokens_details.cached_tokens) of \(.prompt_tokens)"' "$reply")
  echo "$time  $cached input tokens cached${outcome:+  ($outcome)}"
  history=$(jq --argjson history "$history" '$history + [.choices[0].message]' "$reply")
done
