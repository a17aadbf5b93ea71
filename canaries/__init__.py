"""Experiments that measure the rules of a real cache."""
