import gc
import json
import signal
import sys
from collections import namedtuple

import pytest

from forven_actors.cli.main import main

Outcome = namedtuple("Outcome", "code out err")


@pytest.fixture
def forven(monkeypatch, capsys):
    """Runs the command in this process, so that it shares the tests' cluster."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["forven", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    on_sigterm, thresholds = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    yield run
    signal.signal(signal.SIGTERM, on_sigterm)
    gc.set_threshold(*thresholds)


@pytest.fixture
def document(forven):
    def run(*arguments):
        result = forven(*arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out, parse_constant=pytest.fail)

    return run
