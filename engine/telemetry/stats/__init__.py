"""Sums up telemetry files and diagnostics logs, ours and those of OpenCode's plugins."""
