"""The canaries themselves. Each measures one rule of a cache."""
