"""Option chains, their implied volatility, and the straddle markets that are derived from them."""
