"""Settings."""

from forven_core.model import Model


class SwarmConfig(Model):
    pass
