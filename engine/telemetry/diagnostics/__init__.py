"""Anthropic's own account of why a cache missed, and dumps of what was sent. Both are opt-in."""
