"""A chat about one strategy."""
