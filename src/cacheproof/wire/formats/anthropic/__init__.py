"""Anthropic Messages, also as Bedrock InvokeModel and Vertex carry it."""
