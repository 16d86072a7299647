"""Exchanges, reached through ccxt. Import the module that you need: ccxt takes a second to load."""
