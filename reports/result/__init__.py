"""Renderers of the result record, one for each output format."""
