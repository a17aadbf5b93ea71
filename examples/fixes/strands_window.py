"""Strands keeps the last 40 messages by default, so from then on the start changes every turn."""

from common import FIXED, INSTRUCTIONS, questions, track_parcel
from strands import Agent, tool
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel


class SteppingWindow(SlidingWindowConversationManager):
    def apply_management(self, agent, **kwargs):
        if len(agent.messages) > 40:
            self.reduce_context(agent)


agent = Agent(
    AnthropicModel(model_id="claude-sonnet-4-6", max_tokens=1024, cache_config=CacheConfig()),
    system_prompt=INSTRUCTIONS,
    tools=[tool(track_parcel)],
    conversation_manager=SteppingWindow(window_size=8) if FIXED else None,
    callback_handler=None,
)
for question in questions(18):
    agent(question)
