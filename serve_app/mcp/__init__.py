"""The MCP server, through which a user's own assistant works under a model's limits."""
