"""What every declared operation must offer to whatever is generated from it."""

from importlib import import_module
from pkgutil import iter_modules

import pytest

from forven_actors import ForvenError, HiveConfig, operations
from forven_actors.operations.backtesting import RunBacktest
from forven_actors.operations.data import Fetch
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Level, Operation
from forven_actors.operations.searches import Evolve, Research
from forven_core.markets.generated import noise_market
from serve_app.api.binding import fields_model

MODULES = [import_module(f"{operations.__name__}.{each.name}") for each in iter_modules(operations.__path__)]
DECLARED = {
    each
    for module in MODULES
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Operation) and each.run is not Operation.run
}


def test_each_has_a_name_of_its_own_a_description_a_schema_and_a_result():
    assert len({each.operation_name() for each in DECLARED}) == len(DECLARED) > 50
    for each in DECLARED:
        assert each.__doc__ and callable(each.result()), each
        assert fields_model(each).model_json_schema()["additionalProperties"] is False


def test_fields_that_name_a_file_or_an_address_are_not_offered_or_recorded():
    assert not {"data", "reading"} & set(fields_model(RunBacktest).model_fields)
    assert "base_url" not in fields_model(Fetch).model_fields
    assert "base_url" not in Fetch(exchange="binance", symbol="X", base_url="http://127.0.0.1").model_dump()


def test_a_look_needs_the_operator():
    assert [RunBacktest(strategy="x", unseal=each).needs() for each in (False, True)] == [
        Level.USER,
        Level.OPERATOR,
    ]


def test_a_limit_is_refused_in_one_line():
    with pytest.raises(ForvenError, match=r"^In the request: generations is 1000001. It should be less"):
        Evolve(generations=1_000_001)


def test_a_requests_settings_lie_over_the_hives_for_it_alone(forven_home):
    assert Research(fee_bps=1, preset="strict").settings() == {
        "costs": {"fee_bps": 1},
        "gauntlet": {"preset": "strict"},
    }
    with LocalHive(HiveConfig(costs={"slippage_bps": 9})) as hive:
        hive.store.markets.add(noise_market("M", 1, years=1))
        runs = (
            hive.run(RunBacktest(strategy="long_entry = hour == 8", market="M", fee_bps=fee))
            for fee in (1, None)
        )
        assert [(run.result.costs.fee_bps, run.result.costs.slippage_bps) for run in runs] == [
            (1, 9),
            (4.5, 9),
        ]
