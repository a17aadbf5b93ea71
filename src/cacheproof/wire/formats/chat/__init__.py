"""OpenAI Chat Completions, and the dialects of the hosts that copy it."""
