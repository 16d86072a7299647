"""Language models, and what they cost.

`endpoint.configured_endpoint` says cheaply whether there is one. `language_model.configured_model` gives it,
and `tool_loop.tool_loop` or `tool_loop.answer` puts it to work.
"""
