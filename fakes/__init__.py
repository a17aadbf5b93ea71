"""The provider side: hosts that keep a cache by each provider's rules."""
