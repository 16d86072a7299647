"""The HTTP API and the web console, under Ray Serve."""
