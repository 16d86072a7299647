"""Learns a readable rule from an operator's fills."""

from swarm.imprint.learning import Fit, Imprint, StoredImprint, imprint, learn_rule

__all__ = ["Fit", "Imprint", "StoredImprint", "imprint", "learn_rule"]
