"""One turn of a pydantic-ai agent."""

import sys

from common import INSTRUCTIONS, SESSION, read_file
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessagesTypeAdapter

agent = Agent(
    "anthropic:claude-sonnet-4-6",
    instructions=INSTRUCTIONS,
    tools=[read_file],
    model_settings={"anthropic_cache": True},  # Without it, no request has a breakpoint.
)
history = ModelMessagesTypeAdapter.validate_json(SESSION.read_bytes()) if SESSION.exists() else []
result = agent.run_sync(sys.argv[1], message_history=history)
SESSION.write_bytes(result.all_messages_json())
print(result.output)
