"""Settings."""

from forven_core.model import Model


class ResearchConfig(Model):
    pass
