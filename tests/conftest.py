import signal
from pathlib import Path

import pytest

# Their tests start clusters and take longest. Begun first, they leave the short ones to even out the workers.
SLOW_FOLDERS = ("cluster", "faults", "hosting", "hive", "swarm", "research", "api", "cli", "console", "floor")
USERS_SETTINGS = (
    *("RAY_ADDRESS", "FORVEN_API_KEY", "FORVEN_OPERATOR_KEY"),
    *("FORVEN_LLM_MODEL", "FORVEN_LLM_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"),
)


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and so would the commands that these tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    place = {folder: number for number, folder in enumerate(SLOW_FOLDERS)}
    items.sort(key=lambda item: place.get(item.path.parent.name, len(place)))


@pytest.fixture(scope="session")
def cluster():
    """One embedded Ray for all the tests in this process that need it."""
    from forven_actors.cluster.connection import connect, disconnect

    connect()
    yield
    disconnect()


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_workspace(tmp_path_factory):
    """Covers Ray's workers and fixtures of wider scope, which `forven_home` comes too late for."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORVEN_HOME", str(tmp_path_factory.mktemp("home")))
        for name in USERS_SETTINGS:
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def forven_home(tmp_path_factory, monkeypatch):
    """An empty workspace for each test."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("FORVEN_HOME", str(home))
    return home


@pytest.fixture
def store(forven_home):
    from forven_core.store import Store

    with Store(forven_home) as opened:
        yield opened


@pytest.fixture(scope="session")
def shared():
    """Real market data, kept in a folder beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder beside the checkout")
    return folder
