"""Settings."""

from forven_core.model import Model


class ModelsConfig(Model):
    pass


class DeepdiveConfig(Model):
    pass
