"""Breeding of strategies: genomes, islands and the archive."""
