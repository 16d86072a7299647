"""Stopping real trading, and letting it start again. Neither needs Ray or a running floor."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor

from pydantic import Field

from daemon.floor.gateway.journal import Journal
from daemon.floor.records import DAILY_LOSS, Risk, Snapshot
from daemon.floor.reserve import keep_reserve, probe_room, release_reserve
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError, WorkspaceError
from forven_core.model import Model
from forven_core.store import Halt, Store

_TRIES, _PAUSE_SECONDS = 5, 1.0
_FULL = {errno.ENOSPC, errno.EDQUOT}
_UNWRITABLE = {errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO, errno.ENOENT, errno.ESTALE, errno.EFBIG}


class Halting(Model):
    halted: bool = True
    halt: Halt
    flat: bool
    remaining: list[str] = Field(description="What may still be open, and why.")


class Resumption(Model):
    halted: bool = False
    lifted: Halt | None
    daily_halts_lifted: list[str] = Field(description="By account, as is the next.")
    high_water_reset: list[str]


def latch(store: Store, reason: str, source: str) -> Halt:
    """Puts the halt in force, with the disk's reserve to work with."""
    release_reserve(store.home)
    try:
        return store.control.halt(reason, source)
    except WorkspaceError as error:
        raise WorkspaceError(
            f"Trading is NOT halted and nothing was closed, so close positions on the venue. {error}"
        ) from error


def watch_disk(store: Store) -> None:
    """Halts if the workspace takes no more, while what is open can still be closed.

    A failure that says nothing of the disk is no reason to close positions, and is raised as a fault.
    """
    if store.control.halted():
        release_reserve(store.home)
        return
    fault = None
    for attempt, halting in ((keep_reserve, _FULL), (probe_room, _FULL | _UNWRITABLE)):
        try:
            attempt(store.home)
        except OSError as error:
            if error.errno in halting:
                cause = "is full" if error.errno in _FULL else "takes no new file"
                latch(store, f"The workspace {store.home} {cause} ({error.strerror}).", "the disk watch")
                return
            fault = fault or error
    if fault:
        raise WorkspaceError(
            f"The disk watch could not write {fault.filename or store.home} ({fault.strerror}). "
            "Trading goes on, but a full disk might leave no room to halt it: mend this."
        )


def halt(store: Store, config: HiveConfig, reason: str, source: str) -> Halting:
    """Latches first, and then flattens each account that has traded. Paper and shadow go on.

    With the keys in this process it opens gateways of its own. Without, it waits a moment for the running floor.
    """
    latched = latch(store, reason, source)
    traded = {name: journal for name, journal in Journal.of_all(store).items() if journal.books()}
    with ThreadPoolExecutor() as pool:  # so that a venue that hangs holds up no other
        left = pool.map(lambda name: _flatten(store, config, name, traded[name]), traded)
        remaining = [f"{name} {text}" for name, texts in zip(traded, left, strict=True) for text in texts]
    return Halting(halt=latched, flat=not remaining, remaining=remaining)


def resume(store: Store, config: HiveConfig, confirmed: bool) -> Resumption:
    """Lifts the halt and any daily halt. An account past its drawdown limit counts afresh from here."""
    if confirmed is not True:
        raise ForvenError(
            "Resuming lets real money trade again. See `forven status`, then run `forven resume --confirm`."
        )
    days, peaks = [], []
    for name, journal in Journal.of_all(store).items():
        with journal.locked(), store.database.transaction():
            risk = Risk.read(store, name)
            if risk.strikes or risk.drawdown >= config.floor.max_drawdown_pct:
                journal.reset_high_water()
                risk = risk.model_copy(update={"strikes": 0, "drawdown": 0.0})
                peaks.append(name)
                store.events.add("resume", f"The drawdown of {name} now counts from here.", subject=name)
            if risk.daily_halt:
                journal.block(DAILY_LOSS, None)
                fresh = {"daily_halt": False, "daily_loss": 0.0, "day_start_growth": risk.growth}
                risk = risk.model_copy(update=fresh)
                days.append(name)
            risk.write(store, name)
    return Resumption(lifted=store.control.resume(), daily_halts_lifted=days, high_water_reset=peaks)


def _flatten(store: Store, config: HiveConfig, name: str, journal: Journal) -> list[str]:
    from daemon.floor.gateway.gateway import Gateway

    for tries_left in reversed(range(_TRIES)):
        try:
            left = Gateway(store, journal.configured(config.floor), name).flatten_all().remaining
            remaining = [f"{symbol}: {reason}" for symbol, reason in left.items()]
        except ForvenError as error:
            still_open = [symbol for symbol, book in journal.books().items() if book.is_open]
            remaining = [f"{symbol}: it is still open. {error}" for symbol in still_open]
            if Snapshot.read(store).pid is None:
                break
        if not remaining or not tries_left:
            break
        time.sleep(_PAUSE_SECONDS)
    return remaining
