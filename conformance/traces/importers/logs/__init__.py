"""Production logs. Unlike a trace or a cassette, each keeps only some parts of a request."""
