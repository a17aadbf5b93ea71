"""The model of a provider's cache, which the hosts and `check` share. It does no I/O."""
