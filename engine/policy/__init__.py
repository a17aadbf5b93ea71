"""The policy layer: it adds to any client's request only what is missing, and does no I/O."""
