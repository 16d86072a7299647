"""`forven chat`, from arguments and typed lines to output."""

import json

import pytest
from scripted_model import Refuse, Say
from typer.testing import CliRunner

from forven_actors.cli.main import app

pytestmark = pytest.mark.parametrize("server", ["openai"], indirect=True)
EDIT = Say(
    calls=[("deepdive_update_default_params", {"params": {"lookback": 30}}), ("deepdive_run_backtest", {})]
)


@pytest.fixture
def chat(server, strategy):
    def run(*arguments, typed="", environment=server.environment):
        return CliRunner().invoke(app, ["chat", strategy.id, *arguments], typed, env=environment)

    return run


def test_a_conversation(server, chat):
    server.script(EDIT, Say("[bold]Done[/] \x1b]0;title\x07 \x9b2J \u202e."), Refuse(401))
    outcome = chat(typed="Slow it down.\n/undo\n/diff\n/cap ten\n/cap 7\n/dif\nAgain.\n/archive\nUnread.\n")
    assert outcome.exit_code == 0
    for text in ("+lookback = 30", "out of sample", "[bold]Done[/]", "No changes.", "of $7.00", "Archived"):
        assert text in outcome.stdout
    for text in ("no known price", "not an amount", "Did you mean '/diff'", "Check the key"):
        assert text in outcome.stderr
    assert not set(outcome.output) & set("\x1b\x07\x9b\u202e")
    assert len(server.requests) == 3


def test_one_step_at_a_time_as_json(server, chat, strategy):
    def document(*arguments, **options):
        return json.loads(chat(*arguments, "--json", **options).stdout)

    server.script(EDIT, Say("Done."), Refuse(401))
    sent = document("-m", "Slow it down.")
    assert (sent["reply"], sent["thread"]["current_id"]) == ("Done.", sent["edits"][0]["to_id"])
    assert sent["thread"]["cost_usd"] == pytest.approx(2 * (1000 * 15 + 100 * 75) / 1e6)
    failed = chat("-m", "Again.", "--json")
    assert failed.exit_code and json.loads(failed.stdout)["events"][-1]["type"] == "error"

    assert "+lookback = 30" in document("--diff", environment={})["diff"]
    assert document("--undo", environment={})["thread"]["current_id"] == strategy.id
    shown = document("--cap", "2", environment={})
    assert (shown["cap_usd"], shown["messages"][0]["content"]) == (2, "Slow it down.")
    assert document("--archive", environment={})["thread"]["archived_at"].endswith("Z")


def test_without_a_model_it_says_how_to_set_one(chat, store):
    assert "Set FORVEN_LLM_MODEL" in str(chat(environment={}).exception)
    assert not store.database.rows("SELECT * FROM chat_threads")
