"""Language models, and what they cost. `configured.configured_model` gives one, and `tool_loop` puts it to work."""
