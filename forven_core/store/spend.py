"""The ledger of what language models have cost."""

from typing import NamedTuple

from pydantic import Field

from forven_core.clock import DAY_SECONDS
from forven_core.model import Model
from forven_core.store import Store

DEEPDIVE = "deepdive"


class Payer(NamedTuple):
    """Who pays for a reply. Every purpose but DEEPDIVE is background work."""

    purpose: str
    subject: str = ""


class Charge(Model):
    input_tokens: int
    output_tokens: int
    cost_usd: float
    estimated: bool = Field(description="The server reported no usage, so tokens were judged from length.")


class Spend:
    def __init__(self, store: Store) -> None:
        self._database, self._clock = store.database, store.clock

    def add(self, model: str, account: Payer, charge: Charge) -> int:
        """Returns the entry's number, for `correct`."""
        with self._database.transaction():
            self._database.insert(
                "model_charges",
                model=model,
                **account._asdict(),
                **charge.model_dump(),
                charged_at=self._clock.now(),
            )
            return int(self._database.value("SELECT last_insert_rowid()"))

    def correct(self, entry: int, charge: Charge) -> None:
        self._database.write(
            "UPDATE model_charges SET input_tokens = ?, output_tokens = ?, cost_usd = ?, estimated = ? WHERE id = ?",
            *(charge.input_tokens, charge.output_tokens, charge.cost_usd, charge.estimated, entry),
        )

    def of(self, account: Payer) -> float:
        return self._total("purpose = ? AND subject = ?", *account)

    def today(self, chats: bool = False) -> float:
        """Background work since midnight UTC, or else chats."""
        midnight = self._clock.now() // DAY_SECONDS * DAY_SECONDS
        return self._total("charged_at >= ? AND (purpose = ?) = ?", midnight, DEEPDIVE, chats)

    def _total(self, condition: str, *parameters: object) -> float:
        sql = f"SELECT total(cost_usd) FROM model_charges WHERE {condition}"
        return round(float(self._database.value(sql, *parameters) or 0), 9)
