"""Encodings that carry any format: JSON, event streams and compression."""
