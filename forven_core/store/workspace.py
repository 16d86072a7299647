"""One folder that holds everything, shared safely by threads and processes."""

import os
from pathlib import Path
from typing import Self

from forven_core.clock import Clock, SystemClock
from forven_core.errors import WorkspaceError
from forven_core.store.approvals import Approvals
from forven_core.store.chains import Chains
from forven_core.store.checkpoints import Checkpoints
from forven_core.store.column_files import ColumnFiles
from forven_core.store.control import Control
from forven_core.store.database import Database
from forven_core.store.events import Events
from forven_core.store.evidence import EvidenceLog, Rulings
from forven_core.store.forward import ForwardRecords
from forven_core.store.looks import Looks
from forven_core.store.markets import FILES_IN_USE, Markets
from forven_core.store.pushes import Pushes
from forven_core.store.seals import Seals
from forven_core.store.series import StoredSeries
from forven_core.store.strategies import Strategies

_PRIVATE = 0o700


class Store:
    """The workspace at `home`: by default FORVEN_HOME, else the user's data folder.

    A scratch store need not be `durable`: it is then faster, and a power cut may ruin it.
    """

    def __init__(self, home: Path | None = None, clock: Clock | None = None, *, durable: bool = True) -> None:
        self.home = _home(home)
        try:
            self.home.mkdir(_PRIVATE, parents=True, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(
                f"The workspace {self.home} cannot be made: {error.strerror}. Set FORVEN_HOME to a folder."
            ) from error
        _make_private(self.home)
        self.clock = clock = clock or SystemClock()
        self.database = Database(self.home / "forven.db", durable)
        bars = ColumnFiles(self.database, self.home / "bars", FILES_IN_USE)
        seals = Seals(self.database, bars)
        self.looks = Looks(self.database, seals, clock)
        self.pushes = Pushes(self.database, clock)
        self.series = StoredSeries(self.database, self.home / "series", self.pushes)
        self.chains = Chains(self.database, self.series, self.home / "chains")
        self.markets = Markets(self.database, seals, self.looks, self.series, bars, clock)
        self.events = Events(self.database, clock)
        self.control = Control(self.database, self.events, clock)
        self.approvals = Approvals(self.database, self.events, clock)
        self.strategies = Strategies(self.database, self.approvals, self.events, clock)
        self.forward = ForwardRecords(self.database, self.strategies)
        self.rulings = Rulings(self.database)
        self.evidence = EvidenceLog(self.database, self.strategies, self.rulings, self.events, clock)
        self.checkpoints = Checkpoints(self.database)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _make_private(home: Path) -> None:
    """Shuts other users out of a folder that was there before, and so out of all that is in it."""
    if not home.stat().st_mode & 0o077:
        return
    import tempfile

    cause = "other programs share it"
    if home.resolve() not in {
        Path(each).resolve() for each in ("/", "/tmp", "/var/tmp", tempfile.gettempdir())
    }:
        try:
            return home.chmod(_PRIVATE)
        except OSError as error:
            cause = str(error.strerror)
    raise WorkspaceError(
        f"The workspace {home} cannot be made private: {cause}. "
        "Set FORVEN_HOME to a folder of your own, and move any forven.db, bars, series and chains there."
    )


def _home(given: Path | None) -> Path:
    """The workspace's folder, which may not exist yet."""
    if not (home := given or os.environ.get("FORVEN_HOME")):
        import platformdirs

        home = platformdirs.user_data_dir("forven-actors", appauthor=False)
    return Path(home).expanduser().absolute()
