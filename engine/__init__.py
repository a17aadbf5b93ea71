"""The reference engine: a client that does caching right."""
