"""Breeding of rules with entries and exits."""
