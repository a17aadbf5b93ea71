"""One turn of a LangChain agent."""

import json
import sys

from common import INSTRUCTIONS, SESSION, read_file
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, messages_from_dict, messages_to_dict

MODEL = "anthropic:claude-sonnet-4-6"

agent = create_agent(
    MODEL,
    system_prompt=INSTRUCTIONS,
    tools=[read_file],
    middleware=[
        SummarizationMiddleware(MODEL, trigger=("tokens", 150_000), keep=("messages", 2)),
        AnthropicPromptCachingMiddleware(),
    ],
)
history = messages_from_dict(json.loads(SESSION.read_text())) if SESSION.exists() else []
messages = agent.invoke({"messages": [*history, HumanMessage(sys.argv[1])]})["messages"]
SESSION.write_text(json.dumps(messages_to_dict(messages)))
print(messages[-1].text)
