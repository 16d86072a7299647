"""Settings."""

from forven_core.model import Model


class PromotionConfig(Model):
    pass
