"""The research loop, wired to a hive."""

from forven_actors.researcher.researcher import Researcher

__all__ = ["Researcher"]
