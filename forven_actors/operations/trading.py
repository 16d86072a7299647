"""Operations on real money: its risk, stopping it, and whether it trades as it was backtested."""

from typing import TYPE_CHECKING

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation, Read

if TYPE_CHECKING:
    import daemon.floor.controls
    import daemon.floor.gateway.records
    import daemon.floor.halting
    import daemon.floor.parity
    import daemon.floor.status


class GetRisk(Read):
    """The halt, the floor's health, each feed's age, each account's risk, and live positions."""

    def run(self, hive: LocalHive) -> "daemon.floor.status.FloorStatus":
        from daemon.floor.status import status

        return status(hive.store, hive.config)


class GetParity(Read):
    """Why an agent's forward results differ from its backtest. `id` is the agent's, or its strategy's."""

    lane = Lane.HEAVY

    id: str

    def run(self, hive: LocalHive) -> "daemon.floor.parity.Parity":
        from daemon.floor.parity import parity

        return parity(hive.store, self.id, hive.config.floor)


class CheckAccount(Operation):
    """Checks an exchange account's key, clock, modes, fees and minimum sizes. It sends no order."""

    lane = Lane.WAITING

    venue: str | None = Field(None, description="By default, the setting floor.live_venue.")

    def run(self, hive: LocalHive) -> "daemon.floor.gateway.records.Diagnosis":
        from daemon.floor.gateway.gateway import doctor

        return doctor(hive.store, hive.config.floor, self.venue)


class HaltTrading(Operation):
    """Stops real trading and closes every live position, until it is resumed."""

    lane = Lane.HALT

    reason: str = "The operator asked."

    def run(self, hive: LocalHive) -> "daemon.floor.halting.Halting":
        from daemon.floor.halting import halt

        return halt(hive.store, hive.config, self.reason, "the operator")


class ResumeTrading(Operation):
    """Lifts the halt and any daily halt. It is refused if `halt` is not the id of the halt in force."""

    lane = Lane.WAITING

    confirm: bool = False
    halt: int | None = Field(
        None, strict=True, description="The id of the halt that you saw, if one is in force."
    )

    def run(self, hive: LocalHive) -> "daemon.floor.halting.Resumption":
        from daemon.floor.halting import resume

        return resume(hive.store, hive.config, self.confirm, self.halt)


class SetCeiling(Operation):
    """Lowers a live grant's ceiling and cuts its positions to fit, or raises it."""

    lane = Lane.HALT

    strategy_id: str
    ceiling: float = Field(strict=True, description="The most capital that it may trade.")
    confirmation: str | None = Field(None, description="To raise it: the words GO LIVE, typed by a person.")

    def run(self, hive: LocalHive) -> "daemon.floor.controls.StrategyChange":
        from daemon.floor.controls import set_ceiling

        return set_ceiling(hive.store, hive.config, self.strategy_id, self.ceiling, self.confirmation)


class _Ending(Operation):
    lane = Lane.HALT

    strategy_id: str
    reason: str = Field("", max_length=1000)


class RevokeGrant(_Ending):
    """Ends a strategy's live grant and closes its positions. It goes back to shadow."""

    def run(self, hive: LocalHive) -> "daemon.floor.controls.StrategyChange":
        from daemon.floor.controls import revoke

        return revoke(hive.store, hive.config, self.strategy_id, self.reason)


class ArchiveStrategy(_Ending):
    """Closes a strategy's positions, retires its agents and ends its grant, for good."""

    def run(self, hive: LocalHive) -> "daemon.floor.controls.StrategyChange":
        from daemon.floor.controls import archive

        return archive(hive.store, hive.config, self.strategy_id, self.reason)
