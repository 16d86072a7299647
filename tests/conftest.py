from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def cluster():
    """One embedded Ray for every test that needs it."""
    from forven_actors.cluster import connect, disconnect

    connect()
    yield
    disconnect()


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_workspace(tmp_path_factory):
    """Covers Ray's workers and fixtures of wider scope, which `forven_home` comes too late for."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORVEN_HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(autouse=True)
def forven_home(tmp_path_factory, monkeypatch):
    """An empty workspace for each test."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("FORVEN_HOME", str(home))
    return home


@pytest.fixture(scope="session")
def shared():
    """Real market data, kept in a folder beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder beside the checkout")
    return folder
