"""A pydantic-ai agent under the `prompt_cache` fixture: `pytest examples/test_prompt_cache.py`."""

from datetime import datetime

import pytest
from pydantic_ai import Agent

# Long enough to be cached, as a real agent's instructions are.
TARIFF = "\n".join(f"A parcel to zone {n} costs {n % 9 + 4} euros a kilogram." for n in range(200))


def help_desk() -> Agent:
    """Made inside each test, when the fixture has set the base URL and a dummy key."""
    agent = Agent(
        "anthropic:claude-sonnet-4-6",
        instructions=f"You work at a shipping company's help desk.\n{TARIFF}",
        model_settings={"anthropic_cache": True},
    )

    @agent.tool_plain
    def track_parcel(number: str) -> str:
        """Say where a parcel is."""
        return f"Parcel {number} is on its way to zone 12."

    return agent


def converse(agent: Agent, prompt_cache) -> None:
    prompt_cache.call_tool("track_parcel", {"number": "1042"})
    first = agent.run_sync("Where is parcel 1042?")
    prompt_cache.advance(minutes=4)
    agent.run_sync("What did it cost?", message_history=first.all_messages())


@pytest.mark.prompt_cache(min_cached_share=0.6)
def test_a_conversation_keeps_its_cache(prompt_cache):
    converse(help_desk(), prompt_cache)
    prompt_cache.assert_stable()


def test_a_clock_in_the_instructions_is_caught(prompt_cache):
    agent = help_desk()
    agent.instructions(lambda: f"The time is {datetime.now()}.")  # It runs again at every step.
    converse(agent, prompt_cache)
    with pytest.raises(AssertionError, match="system-changed"):
        prompt_cache.assert_stable()
