"""LangChain's summariser sends the history again under a prompt of its own."""

from common import FIXED, INSTRUCTIONS, questions, track_parcel
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, SystemMessage

model, tools = ChatAnthropic(model="claude-sonnet-4-6"), [track_parcel]


def summarize(messages):
    request = HumanMessage("Summarise our conversation. Call no tool.")
    prompt = [SystemMessage(INSTRUCTIONS), *messages, request]
    return model.bind_tools(tools).invoke(prompt, cache_control={"type": "ephemeral"}).text


if FIXED:
    summaries = SummarizationMiddleware(
        model,
        trigger=("messages", 80),
        keep=("messages", 4),
        summarizer=summarize,
        trim_tokens_to_summarize=None,
    )
else:
    summaries = SummarizationMiddleware(model, trigger=("messages", 80), keep=("messages", 4))

agent = create_agent(
    model,
    system_prompt=INSTRUCTIONS,
    tools=tools,
    middleware=[summaries, AnthropicPromptCachingMiddleware()],
)
history = []
for question in questions(26):
    history = agent.invoke({"messages": [*history, HumanMessage(question)]})["messages"]
