"""Breeding of weight rules for a universe, which trade all its members in one account."""
