from pathlib import Path

import pytest
import yaml

from forven_actors.cli.options import settings
from forven_actors.operations.operation import Priced
from forven_actors.operations.settings import chosen_costs, overlaid
from forven_core.config import Costs, HiveConfig
from forven_core.config_file import load_config
from forven_core.errors import ConfigError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "hive.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def names(mapping, prefix=""):
    for key, value in mapping.items():
        yield from names(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def test_the_example_holds_the_defaults():
    example = ROOT / "configs/hive.yaml"
    assert load_config(example).model_dump() == HiveConfig().model_dump()
    assert "evolution.islands" in names(yaml.safe_load(example.read_text()))


def test_every_setting_is_documented():
    page = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in names(HiveConfig().model_dump()) if f"`{name}`" not in page] == []


def test_an_empty_file_means_the_defaults(write):
    assert load_config(write("# nothing\n")) == HiveConfig()


def test_home_counts_from_the_files_folder(write, tmp_path):
    assert load_config(write("home: work")).home == tmp_path / "work"
    assert load_config(write("home: ~/work")).home == Path.home() / "work"


def test_a_flag_wins_over_the_file_and_leaves_the_rest(write):
    chosen = overlaid(
        settings(write("costs: {fee_bps: 9, slippage_bps: 7}\nmax_agents: 3")), Priced(fee_bps=0).settings()
    )
    assert (chosen.costs, chosen.max_agents) == (Costs(fee_bps=0, slippage_bps=7), 3)


def test_costs_that_nobody_asked_for_are_not_set(write):
    assert chosen_costs(overlaid(settings(write("max_agents: 3")), Priced().settings())) is None


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("max_agent: 3", "no setting 'max_agent'. Did you mean 'max_agents'?"),
        ("evolution: {ilands: 3}", "no setting 'evolution.ilands'. Did you mean 'islands'?"),
        ("fee_bps: 3", "Did you mean 'costs.fee_bps'?"),
        ("costs: {zzz: 3}", "Choose from fee_bps, slippage_bps"),
        ("3: 3", "no setting '3'"),
        ("costs: {fee_bps: -1}", "costs.fee_bps is -1. It should be greater than or equal to 0."),
        ("costs: {fee_bps: .nan}", "costs.fee_bps is nan"),
        ("costs: {fee_bps: no}", "costs.fee_bps is 'no'"),
        ("initial_mode: atuo", "initial_mode is 'atuo'"),
        ("costs: 5", "costs is 5"),
        ("- a", "the top level is ['a']"),
        ("max_agents: 1\nmax_agents: 2", "line 2: 'max_agents' is set twice"),
        ("a: 1\n b: 2", "line 2"),
        ("home: !!python/name:os.getcwd", "line 1"),
        (b"home: \xe9", "UTF-8"),
        pytest.param("[" * 2000, "YAML", id="deep"),
        pytest.param("#" * 200_000, "is over 100,000 bytes", id="huge"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(write, content, expected):
    with pytest.raises(ConfigError) as caught:
        load_config(write(content))
    assert expected in str(caught.value)
    assert "hive.yaml" in str(caught.value)
    assert "\n" not in str(caught.value)
