"""Agents, and the selection pressure on them."""
