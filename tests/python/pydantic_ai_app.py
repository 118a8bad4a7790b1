"""Holds a conversation with Claude through Pydantic AI, with the framework's default settings.

Usage: pydantic_ai_app.py TURNS, with ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY set.
"""

import sys

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage

# Long enough to pass Claude's minimum for caching.
INSTRUCTIONS = "\n".join(f"Shelf {number} is counted once in each week." for number in range(300))

if __name__ == "__main__":
    agent = Agent("anthropic:claude-sonnet-4-6", instructions=INSTRUCTIONS)
    history: list[ModelMessage] = []
    for turn in range(int(sys.argv[1])):
        result = agent.run_sync(f"When is shelf {turn} counted?", message_history=history)
        history = result.all_messages()
        print(result.output)
