"""`forven floor` as a person runs it, with keys in its environment and a cluster of its own."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
from floor_rig import BUY, SELL, until
from gateway_rig import KEYS
from killing import FORVEN
from real_time_rig import RealTimeRig

PATIENCE_SECONDS = 120


def test_it_trades_survives_deaths_keeps_its_keys_and_can_be_halted_when_down(new_home):
    wanted = BUY

    def volume(number, _):
        """An entry that is missed is sat out, so its trade is ended and the signal given again."""
        return SELL if number % 4 == 0 and not rig.books.coins("BTC") else wanted

    rig = RealTimeRig(new_home(), volume)
    with rig:
        environment = os.environ | rig.environment

        def forven(*arguments, env=environment):
            done = subprocess.run([FORVEN, *arguments, "--json"], env=env, capture_output=True, text=True)
            return done.returncode, json.loads(done.stdout)

        def holds(long):
            def settled():
                assert floor.poll() is None
                quiet = rig.books.trades and time.time() - rig.books.trades[-1].at > 3
                return quiet and bool(rig.books.coins("BTC")) == bool(rig.books.stops("BTC")) == long

            until(settled, PATIENCE_SECONDS)

        with subprocess.Popen([FORVEN, "floor", "--json"], env=environment, stdout=subprocess.PIPE) as floor:
            try:
                holds(True)
                cluster = psutil.Process(floor.pid).children(recursive=True)
                seen, commands = b"", {}
                for process in cluster:
                    with suppress(psutil.NoSuchProcess):
                        commands[process] = process.cmdline()
                        seen += repr((process.environ(), commands[process])).encode()
                scratch = Path(next(each[-1] for each in commands.values() if "head.py" in " ".join(each)))
                files = [
                    each for each in (*scratch.rglob("*"), *rig.config.home.rglob("*")) if each.is_file()
                ]
                seen += b"".join(each.read_bytes() for each in files)
                assert b"FORVEN_EXCHANGE_URL" in seen
                assert any(each.suffix == ".log" for each in files)
                assert not any(KEYS[name].encode() in seen for name in ("API_KEY", "SECRET"))

                for name in ("ray::GatewayActor", "ray::FloorActor"):
                    (actor,) = (each for each, command in commands.items() if name in " ".join(command))
                    actor.kill()
                wanted = SELL
                holds(False)
                wanted = BUY
                holds(True)
            finally:
                floor.send_signal(signal.SIGINT)
                last = json.loads(floor.communicate()[0])
        assert (floor.returncode, last["health"], len(last["positions"])) == (0, "stopped", 1)

        code, keyless = forven("halt", env=os.environ | {"FORVEN_HOME": str(rig.config.home)})
        assert (code, keyless["halted"], keyless["flat"]) == (1, True, False)
        code, halted = forven("halt")
        assert (code, halted["flat"], rig.books.coins("BTC"), rig.books.stops("BTC")) == (0, True, 0, [])
        assert forven("status")[1]["halted"] is True
