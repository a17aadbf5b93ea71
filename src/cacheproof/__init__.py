"""Find what breaks an agent's prompt cache, before the bill does."""
