"""One turn of an agent on the OpenAI Agents SDK."""

import sys

from agents import Agent, Runner, SQLiteSession, function_tool, set_tracing_disabled
from common import INSTRUCTIONS, SESSION, read_file

set_tracing_disabled(True)  # Traces go to api.openai.com, whatever the base URL.
agent = Agent("maintainer", instructions=INSTRUCTIONS, tools=[function_tool(read_file)])
print(Runner.run_sync(agent, sys.argv[1], session=SQLiteSession("only", SESSION)).final_output)
