"""Puts the reference engine, or a broken variant of it, through the scenarios."""
