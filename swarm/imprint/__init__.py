"""Learns a readable rule from an operator's fills."""

from swarm.imprint.learning import Fit, Imprint, learn_rule
from swarm.imprint.storing import StoredImprint, imprint

__all__ = ["Fit", "Imprint", "StoredImprint", "imprint", "learn_rule"]
