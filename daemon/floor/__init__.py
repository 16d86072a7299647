"""The trading floor: prices, orders and hard risk controls."""
