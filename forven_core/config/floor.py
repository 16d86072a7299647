"""Settings."""

from forven_core.model import Model


class FloorConfig(Model):
    pass
