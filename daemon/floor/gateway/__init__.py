"""Real orders. `gateway.Gateway` is the way in, and `records` holds what it takes and returns."""
