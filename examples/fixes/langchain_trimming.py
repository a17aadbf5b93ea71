"""`trim_messages` before each call drops the oldest message, and so changes the start."""

from common import FIXED, INSTRUCTIONS, questions, track_parcel
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, RemoveMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.graph.message import REMOVE_ALL_MESSAGES

LIMIT = 8_000


def last(messages, tokens):
    return trim_messages(
        messages, max_tokens=tokens, token_counter=count_tokens_approximately, start_on="human"
    )


@before_model
def trim_always(state, runtime):
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *last(state["messages"], LIMIT)]}


@before_model
def trim_seldom(state, runtime):
    if count_tokens_approximately(state["messages"]) <= LIMIT:
        return None
    kept = last(state["messages"], LIMIT // 4)
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}


agent = create_agent(
    "anthropic:claude-sonnet-4-6",
    system_prompt=INSTRUCTIONS,
    tools=[track_parcel],
    middleware=[trim_seldom if FIXED else trim_always, AnthropicPromptCachingMiddleware()],
)
history = []
for question in questions(24):
    history = agent.invoke({"messages": [*history, HumanMessage(question)]})["messages"]
