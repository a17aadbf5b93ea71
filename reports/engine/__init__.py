"""What the engine's commands print."""
