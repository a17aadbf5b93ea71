"""Google's ADK fills `{state}` into `instruction`, which is the system prompt."""

import asyncio

from common import FIXED, INSTRUCTIONS, questions, track_parcel
from google.adk.agents import LlmAgent
from google.adk.runners import InMemoryRunner
from google.genai.types import UserContent

if FIXED:
    agent = LlmAgent(
        name="desk",
        model="gemini-2.5-flash",
        static_instruction=INSTRUCTIONS,
        instruction="The customer has {open_tickets} open tickets.",
        tools=[track_parcel],
    )
else:
    agent = LlmAgent(
        name="desk",
        model="gemini-2.5-flash",
        instruction="The customer has {open_tickets} open tickets.\n" + INSTRUCTIONS,
        tools=[track_parcel],
    )


async def main():
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ada")
    for number, question in enumerate(questions(6)):
        async for _ in runner.run_async(
            user_id="ada",
            session_id=session.id,
            new_message=UserContent(question),
            state_delta={"open_tickets": number},
        ):
            pass


asyncio.run(main())
