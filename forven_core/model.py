"""The base of settings and results."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Frozen, and strict about unknown keys. Schemas are built on first use, to keep start-up short."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
