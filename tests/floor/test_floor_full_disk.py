"""The floor on a small disk that fills up."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from floor_rig import BUY, FloorRig
from gateway_rig import Rig
from killing import FORVEN
from small_disk import fill, mounted

from daemon.floor import halting
from daemon.floor.gateway.records import GatewayError
from daemon.floor.halting import keep_reserve
from daemon.floor.records import Snapshot
from forven_actors.actors.gateways import GatewayActor
from forven_core.errors import WorkspaceError


@pytest.fixture
def disk(tmp_path, new_home):
    with ExitStack() as undo:
        try:
            undo.enter_context(mounted(tmp_path, 32))
        except PermissionError as error:
            pytest.skip(str(error))
        yield Path(shutil.copytree(new_home(), tmp_path, dirs_exist_ok=True))


def halt(disk, environment):
    done = subprocess.run(
        [FORVEN, "halt"], env=environment | {"FORVEN_HOME": str(disk)}, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


def test_nothing_is_sent_or_cancelled_that_cannot_be_stored(disk):
    with Rig("binance", disk) as rig:
        rig.want("a", 1, 95)
        for target in (rig.target("a", 1, 97), rig.target("a", 2, 97)):
            before = rig.sent(), rig.resting()
            rig.gateway.set_targets([target])
            fill(disk)
            with pytest.raises(WorkspaceError):
                rig.gateway.work()
            assert (rig.sent(), rig.resting()) == before
            (disk / "filler").unlink()
            rig.settle()
            assert rig.resting() == [(-target.quantity, 97)]
        rig.check_books()


def test_the_floor_halts_and_closes_while_it_still_can(disk):
    with FloorRig("binance", disk) as floor:
        floor.spawn(stage="live")
        floor.start().bar(100, BUY)
        floor.wait(5)
        assert floor.at_venue() > 0
        fill(disk)
        for _ in range(2):  # resuming is no way round it
            floor.wait(5)
            assert floor.store.control.halted().source == "the disk watch"
            assert (floor.at_venue(), floor.books.stops("BTC")) == (0, [])
            halting.resume(floor.store, floor.config, True, floor.store.control.halted().id)
        (disk / "filler").unlink()
        floor.wait(5)
        assert floor.store.control.halted() is None


def test_the_halt_command_spends_the_reserve_or_says_that_it_could_not_halt(disk):
    with Rig("binance", disk) as rig:
        rig.books.time = time.time()  # as the command's clock has it
        rig.want("a", 1, 95)
        rig.store.close()
        fill(disk)
        code, _, words = halt(disk, rig.environment)
        assert (code, words.count("\n"), rig.books.coins("BTC")) == (1, 1, 1)
        assert words.startswith("Trading is NOT halted")

        (disk / "filler").unlink()
        keep_reserve(disk)
        fill(disk)
        code, said, _ = halt(disk, rig.environment)
        assert code == 0, said
        assert (rig.books.coins("BTC"), rig.resting()) == (0, [])


def test_a_floor_and_a_gateway_that_start_on_a_full_disk_work_once_there_is_room(disk):
    with FloorRig("binance", disk) as floor:
        floor.spawn(stage="live")
        fill(disk)
        actor = GatewayActor.__ray_actor_class__(disk, floor.config.floor, "binance")
        actor.take_keys(floor.environment)
        with pytest.raises(GatewayError, match="is full"):
            actor.call("status")
        assert actor.needs_keys()
        floor.start_daemon()
        (disk / "filler").unlink()
        actor.take_keys(floor.environment)
        assert actor.call("status").holdings == []
        floor.wait(5)
        assert Snapshot.read(floor.store).pid == os.getpid()
