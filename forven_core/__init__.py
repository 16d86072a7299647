"""What every other package shares: configuration, markets, strategies and the store."""
