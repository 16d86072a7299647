"""Risk across the whole portfolio, and the kill chain that answers it."""
