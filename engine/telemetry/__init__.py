"""All of the engine that only observes: its log, diagnostics and statistics."""
