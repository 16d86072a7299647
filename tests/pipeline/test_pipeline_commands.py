import json

import pytest
from typer.testing import CliRunner

from forven_actors.cli.main import app
from forven_actors.operations.settings import remember
from forven_core.config import Costs, HiveConfig
from forven_core.errors import ForvenError
from forven_core.strategies.language import parse


def run(line, typed=None):
    return CliRunner().invoke(app, line.split(), input=typed, catch_exceptions=False).stdout


def document(line, typed=None):
    return json.loads(run(f"{line} --json", typed))


def test_the_mode_is_kept():
    modes = [document(f"mode {name}")["mode"] for name in ("", "auto", "", "manual")]
    assert modes == ["observe", "auto", "auto", "observe"]


def test_following_why_leads_to_an_agent_on_paper(desk):
    rule = parse("long_entry = close > open")
    id = desk.store.strategies.add(
        rule.source, rule.version, ["REAL"], Costs(), origin="user", seen_until=None
    ).id
    desk.judge(id)
    desk.store.strategies.move(id, "gauntlet", "ready")
    for _ in range(4):
        run(document(f"why {id}")["next_command"].removeprefix("forven"))
    assert desk.stage(id) == "paper"
    assert [each["strategy_id"] for each in document("agents")["agents"]] == [id]
    assert "0 of 14 days on paper" in run(f"why {id}")


def test_why_says_what_keeps_a_record_from_growing(desk):
    real, made = (desk.at("paper", market) for market in ("REAL", "MADE"))
    for id in (real, made):
        desk.record(id, "paper", days=0)
    assert "can never be traded live" in run(f"why {made}")
    assert "feeds" not in run(f"why {real}")
    remember(desk.store, HiveConfig(floor={"feeds": {"REAL": None}}))
    desk.record(shadow := desk.at("shadow"), "shadow", days=0)
    for id in (real, shadow):
        (said,) = (each for each in document(f"why {id}")["waiting_for"] if "REAL" in each)
        assert ("Nothing feeds REAL" in said, "forven tick" in said) == (True, id == real)


def test_approving_for_paper_takes_the_requests_id_and_says_what_follows(desk):
    id, request = desk.queued("gauntlet")
    with pytest.raises(ForvenError, match="is a strategy, and not an approval"):
        run(f"approve {id}")
    assert f"forven spawn {id}" in run(f"approve {request}")


def test_going_live_asks_for_the_words(desk):
    id, request = desk.queued()
    line = f"approve {request} --ceiling 500 --venue hyperliquid"
    assert [each["subject_id"] for each in document("approvals")["approvals"]] == [id]
    for typed in ("", "y\n"):
        with pytest.raises(ForvenError, match="type GO LIVE exactly"):
            run(line, typed)
    assert document(line, "GO LIVE\n")["stage"] == "live_graduated"
    assert "hyperliquid, with at most 500.00" in run(f"why {id}")
    assert document("approvals")["approvals"] == []


def test_leaving_out_the_settings_file_does_not_lower_the_hives_bar(desk):
    _, request = desk.queued()
    remember(desk.store, HiveConfig(min_days_forward=90))
    with pytest.raises(ForvenError, match="60 of 90 days"):
        run(f"approve {request} --ceiling 500 --venue hyperliquid", "GO LIVE\n")


def test_strategies_are_paged_and_labelled(desk):
    ids = [desk.at("paper", certified=False), desk.at("paper"), desk.at("gauntlet")]
    page = document("strategies --stage paper --limit 1 --offset 1")
    assert ([each["id"] for each in page["strategies"]], page["total"]) == (ids[:1], 2)
    assert run("strategies").count("(uncertified)") == 1
    assert [" certified " in line for line in run("strategies").splitlines()[1:4]] == [True, True, False]


def test_escape_codes_do_not_reach_the_terminal(store):
    store.approvals.request("crucible", "c", "a\x1b[2J[bold]b")
    for line in ("approvals", "events"):
        assert "a [2J[bold]b" in run(line)
    assert document("deny 1")["approval"]["status"] == "denied"
    assert store.approvals.request("crucible", "c", "again").status == "denied"


@pytest.mark.parametrize(
    "line",
    [
        "mode fast",
        "why x",
        "approve 1",
        "deny x",
        "approvals --status x",
        "events --after -1",
        "strategies --limit 0",
    ],
)
def test_bad_input_is_refused(line):
    with pytest.raises(ForvenError, match=line.split()[-1]):
        run(line)
