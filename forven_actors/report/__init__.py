"""The HTML report of a research campaign. `figures` holds its charts, for any page to use."""

from forven_actors.report.page import write_report

__all__ = ["write_report"]
