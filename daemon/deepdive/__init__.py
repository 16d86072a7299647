"""A chat about one strategy. `chat.Deepdive` is the way in."""
