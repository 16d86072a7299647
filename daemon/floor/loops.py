"""Work that comes round again and again, and the timers that it goes by."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from forven_core.clock import Clock
from forven_core.errors import DamagedFileError, ForvenError
from forven_core.store import Store

_STOP_SECONDS = 30
_FAULT_SECONDS = 90  # longer than any step waits before it tries again


class Timer:
    """Due at once, and then each time that `seconds` have passed."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds, self._next = clock, seconds, -math.inf

    def due(self) -> bool:
        if (now := self._clock.now()) < self._next <= now + self._seconds:  # else the clock was set back
            return False
        self._next = now + self._seconds
        return True

    def again_in(self, seconds: float) -> None:
        self._next = self._clock.now() + seconds


class Loop:
    """A thread that calls each of `steps` after every pause, or sooner when woken.

    A step that fails is tried again, and never keeps another from running. Its `fault` is logged once, and
    stands until nothing has failed for a while: most rounds skip a step that goes by a timer.
    """

    def __init__(self, name: str, store: Store, pause_seconds: float, *steps: Callable[[], None]) -> None:
        self.name, self.beat, self.fault = name, store.clock.now(), ""
        self._store, self._pause_seconds, self._steps = store, pause_seconds, steps
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._waiting: deque[threading.Event] = deque()
        self._logged, self._failed_at = "", -math.inf
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def round(self) -> threading.Event:
        """Wakes it. The event is set when a round that began after this call has ended."""
        self._waiting.append(done := threading.Event())
        self.wake()
        return done

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
            faults = [fault for step in self._steps if (fault := _attempt(step))]
            self.beat = self._store.clock.now()
            if faults:
                self.fault, self._failed_at = faults[0], self.beat
            elif self.beat - self._failed_at > _FAULT_SECONDS:
                self.fault = self._logged = ""
            if self.fault and self.fault != self._logged:
                with suppress(ForvenError):  # the store may be what failed
                    self._store.events.add("floor.fault", f"The floor's {self.name} failed. {self.fault}")
                    self._logged = self.fault
            for done in waiting:
                done.set()
            if faults:  # quotes would otherwise drive it to fail without pause
                self._stopping.wait(self._pause_seconds)
            else:
                self._woken.wait(self._pause_seconds)


def for_each_market(names: Iterable[str], act: Callable[[str], None]) -> None:
    """A market's damaged file is raised only after the others have had their turn."""
    damage = None
    for name in names:
        try:
            act(name)
        except DamagedFileError as error:
            damage = error
    if damage:
        raise damage


def _attempt(step: Callable[[], None]) -> str:
    try:
        step()
    except Exception as error:
        return one_line(error)
    return ""


def one_line(error: Exception) -> str:
    """Whatever was raised. From Ray, the cause comes last."""
    if isinstance(error, ForvenError):
        return str(error)
    last = str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {last[:500]}"
