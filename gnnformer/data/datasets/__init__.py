"""The graphs that have names."""
