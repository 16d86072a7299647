"""Stopping real trading, and letting it start again. Neither needs Ray or a running floor."""

import errno
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from pydantic import Field

from daemon.floor.gateway.journal import Journal
from daemon.floor.records import DAILY_LOSS, Risk, Snapshot
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError, WorkspaceError
from forven_core.model import Model
from forven_core.promotion import RefusedError
from forven_core.store import Halt, Store

_TRIES, _PAUSE_SECONDS = 5, 1.0
_FULL = {errno.ENOSPC, errno.EDQUOT}
_UNWRITABLE = {errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO, errno.ENOENT, errno.ESTALE, errno.EFBIG}
_RESERVE_FILE = "halt.reserve"
RESERVE_BYTES = 16 << 20
_PROBE_BYTES = 1 << 20


class Halting(Model):
    halted: bool = True
    halt: Halt
    flat: bool
    remaining: list[str] = Field(description="What may still be open, and why.")


class Resumption(Model):
    halted: bool = False
    lifted: Halt | None
    daily_halts_lifted: list[str] = Field(description="By account, as are the next two.")
    high_water_reset: list[str]
    daily_halts_kept: list[str] = Field(description="They began after the halt that was lifted.")


def latch(store: Store, reason: str, source: str) -> Halt:
    """Puts the halt in force, with the disk's reserve to work with."""
    release_reserve(store.home)
    try:
        return store.control.halt(reason, source)
    except WorkspaceError as error:
        if standing := store.control.halted():  # closing positions matters more than a second reason
            return standing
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
    """Latches first, and then flattens. Paper and shadow go on."""
    return flatten(store, config, latch(store, reason, source))


def flatten(store: Store, config: HiveConfig, latched: Halt) -> Halting:
    """Closes every position of each account that has traded.

    With the keys in this process it opens gateways of its own. Without, it waits a moment for the running floor.
    """
    traded = {name: journal for name, journal in Journal.of_all(store).items() if journal.books()}
    with ThreadPoolExecutor() as pool:  # so that a venue that hangs holds up no other
        left = pool.map(lambda name: _flatten(store, config, name, traded[name]), traded)
        remaining = [f"{name} {text}" for name, texts in zip(traded, left, strict=True) for text in texts]
    return Halting(halt=latched, flat=not remaining, remaining=remaining)


def resume(store: Store, config: HiveConfig, confirmed: bool, halt_id: int | None = None) -> Resumption:
    """Lifts the halt that the person saw, which `halt_id` names, and the daily halts that began before it.

    With no halt in force it lifts every daily halt. An account past its drawdown limit counts afresh from here.
    """
    journals, days, peaks, kept = Journal.of_all(store), [], [], []
    with ExitStack() as held:
        for journal in journals.values():
            held.enter_context(journal.locked())
        held.enter_context(store.database.transaction())
        _check_seen(store.control.halted(), confirmed, halt_id)
        for name, journal in journals.items():
            risk = Risk.read(store, name)
            if risk.strikes or risk.drawdown >= config.floor.max_drawdown_pct:
                journal.reset_high_water()
                risk = risk.model_copy(update={"strikes": 0, "drawdown": 0.0})
                peaks.append(name)
                store.events.add("resume", f"The drawdown of {name} now counts from here.", subject=name)
            unseen = halt_id and store.events.list(after=halt_id, kind="floor.daily_halt", subject=name)
            if risk.daily_halt and unseen:
                kept.append(name)
            elif risk.daily_halt:
                journal.block(DAILY_LOSS, None)
                fresh = {"daily_halt": False, "daily_loss": 0.0, "day_start_growth": risk.growth}
                risk = risk.model_copy(update=fresh)
                days.append(name)
            risk.write(store, name)
        lifted = store.control.resume()
    return Resumption(lifted=lifted, daily_halts_lifted=days, high_water_reset=peaks, daily_halts_kept=kept)


def _check_seen(halt: Halt | None, confirmed: bool, halt_id: int | None) -> None:
    if halt and (halt.id != halt_id or confirmed is not True):
        changed = "" if halt_id in (None, halt.id) else f"The halt in force is {halt.id}, not {halt_id}. "
        raise RefusedError(
            f"Nothing was resumed. {changed}To lift this halt and let real money trade again, "
            f"run `{halt.resume_command}`. {halt.summary}"
        )
    if halt is None and halt_id is not None:
        raise RefusedError(f"Halt {halt_id} is not in force, and neither is any other. See `forven status`.")
    if confirmed is not True:
        raise ForvenError(
            "Resuming lets real money trade again. See `forven status`, then run `forven resume --confirm`."
        )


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


def keep_reserve(home: Path) -> None:
    """Keeps room on the disk for a halt, and raises OSError unless all of it is there.

    No order goes out before it is stored, so on a full disk no position could be closed, even by the kill switch.
    """
    with (home / _RESERVE_FILE).open("ab") as reserve:
        if (missing := RESERVE_BYTES - reserve.tell()) > 0:
            reserve.write(os.urandom(missing))  # zeros take no room where the disk compresses


def probe_room(home: Path) -> None:
    """Raises OSError unless a new file fits. It is tried and not asked for, since free space hides a quota."""
    with tempfile.TemporaryFile(dir=home) as probe:
        probe.write(bytes(_PROBE_BYTES))


def release_reserve(home: Path) -> None:
    with suppress(OSError):
        (home / _RESERVE_FILE).unlink()
