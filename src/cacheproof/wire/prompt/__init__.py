"""The one model of a prompt: its blocks, how it is decoded, and how two differ."""
