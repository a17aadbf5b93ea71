"""Renderers of results. They decide nothing."""
