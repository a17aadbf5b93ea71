"""Plays to anyone's agent those scenarios that can be provoked from outside."""

from cacheproof.conformance.agents.driver import play

__all__ = ["play"]
