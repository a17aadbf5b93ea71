"""Judging what a client sent, and putting clients through scenarios."""
