"""Google's ADK fills `{state}` into `instruction`, which is the system prompt."""

import asyncio

from common import FIXED, INSTRUCTIONS, questions, track_parcel
from google.adk.agents import LlmAgent
from google.adk.runners import InMemoryRunner
from google.genai.types import UserContent

if FIXED:
    agent = LlmAgent(
        name="desk", model="gemini-2.5-flash", static_instruction=INSTRUCTIONS, tools=[track_parcel]
    )
else:
    instruction = INSTRUCTIONS + "\nThe customer has {open_tickets} open tickets."
    agent = LlmAgent(
        name="desk", model="gemini-2.5-flash", instruction=instruction, tools=[track_parcel]
    )


def message(question, open_tickets):
    return UserContent([f"The customer has {open_tickets} open tickets.", question])


async def main():
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ada")
    for tickets, question in enumerate(questions(6)):
        async for _ in runner.run_async(
            user_id="ada",
            session_id=session.id,
            new_message=message(question, tickets) if FIXED else UserContent(question),
            state_delta={"open_tickets": tickets},
        ):
            pass


asyncio.run(main())
