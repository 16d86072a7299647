import pytest

from forven_actors import HiveController


@pytest.fixture
def hive():
    with HiveController() as opened:
        yield opened
