"""Renderers of canary records."""
