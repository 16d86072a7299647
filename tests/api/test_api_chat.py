"""The deep-dive and the event stream, over a real socket where streaming matters."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted_model import Say, ScriptedModel

from daemon.deepdive.chat import Deepdive
from forven_core.config import Costs, HiveConfig

THREADS = "/api/deepdive/threads"
HELLO = {"user_text": "Why does it trade so often?"}


@pytest.fixture
def model():
    with ScriptedModel() as running:
        yield running


def frames(answer):
    return (
        json.loads(line.removeprefix("data: ")) for line in answer.iter_lines() if line.startswith("data: ")
    )


def opened(client, strategy_id):
    return f"{THREADS}/{client.post(THREADS, json={'strategy_id': strategy_id}).json()['id']}"


def test_a_turn_streams_edits_and_is_stored(make_app, connect, model, strategy):
    client = connect(make_app(**model.environment))
    edit = ("deepdive_update_default_params", {"params": {"lookback": 48}})
    model.script(Say(calls=[edit]), Say("It is slower now."))
    thread = opened(client, strategy.id)
    assert opened(client, strategy.id) == thread

    answer = client.post(f"{thread}/send", json=HELLO)
    assert answer.headers["content-type"].startswith("text/event-stream")
    assert answer.text.startswith('data: {"type":"user_persisted"')
    events = list(frames(answer))
    kinds = ["user_persisted", "tool_call", "tool_result", *["assistant_token"] * 4, "done"]
    assert [each["type"] for each in events] == kinds
    # Two replies of 1,000 and 100 tokens, at 15 and 75 dollars a million.
    assert events[-1]["cost_usd"] == pytest.approx(0.045)

    transcript = client.get(f"{thread}/messages").json()
    assert [each["role"] for each in transcript["messages"]] == ["user", "assistant", "tool", "assistant"]
    last = client.get(f"{thread}/messages", params={"offset": 3, "limit": 1}).json()
    assert (last["total"], last["messages"][0]["content"]) == (4, "It is slower now.")
    assert "+lookback = 48" in client.get(f"{thread}/edits").json()["diff"]
    assert client.post(f"{thread}/undo").json()["to_id"] == strategy.id


def test_a_reader_writes_only_in_a_thread_that_the_operator_has_not_used(
    make_app, connect, model, store, strategy
):
    app = make_app(**model.environment)
    operator, reader = connect(app), connect(app)
    del reader.headers["x-operator-key"]
    model.script(Say("Because."))
    for write in (
        lambda thread: operator.post(f"{thread}/send", json=HELLO),
        lambda thread: list(
            Deepdive(store, HiveConfig(), model.environment).send(thread.split("/")[-1], "Why?")
        ),
    ):
        thread = opened(reader, strategy.id)
        assert [reader.post(f"{thread}/send", json=HELLO).status_code for _ in range(2)] == [200, 200]
        write(thread)
        assert reader.post(f"{thread}/send", json=HELLO).status_code == 401
        assert reader.get(f"{thread}/messages").json()["total"] == 6
        assert 'id="chat"' not in reader.get(f"/strategies/{strategy.id}/deepdive").text
        operator.post(f"{thread}/archive")
    assert reader.post(f"{opened(operator, strategy.id)}/send", json=HELLO).status_code == 401


def test_each_refusal_has_its_status_and_archived_comes_before_the_cap(make_app, connect, model, strategy):
    client = connect(make_app(**model.environment))
    assert client.post(THREADS, json={"strategy_id": "nothing"}).status_code == 404
    assert client.post(f"{THREADS}/nothing/send", json=HELLO).status_code == 404
    assert client.get(f"{THREADS}/nothing/messages").status_code == 404
    assert client.post(f"{THREADS}/nothing/archive").status_code == 404

    thread = opened(client, strategy.id)
    assert connect(make_app()).post(f"{thread}/send", json=HELLO).status_code == 503
    assert client.post(f"{thread}/send", json={"user_text": " "}).status_code == 400
    assert client.get("/api/deepdive/cost-cap").json() == {"cap_usd": 5}
    assert client.put("/api/deepdive/cost-cap", json={"cap_usd": -1}).status_code == 400
    assert client.put("/api/deepdive/cost-cap", json={"cap_usd": 0.01}).json() == {"cap_usd": 0.01}
    assert client.post(f"{thread}/send", json=HELLO).status_code == 200
    assert client.post(f"{thread}/send", json=HELLO).status_code == 402
    assert client.post(f"{thread}/archive").json()["archived_at"]
    assert client.post(f"{thread}/send", json=HELLO).status_code == 409
    assert client.get(f"{thread}/messages").json()["total"] == 2
    assert opened(client, strategy.id) != thread
    assert client.get(THREADS, params={"strategy_id": strategy.id}).json()["total"] == 2


def test_a_client_that_leaves_loses_nothing(make_app, listen, model, strategy, until):
    client, carry_on = listen(make_app(**model.environment)), threading.Event()
    model.script(Say("One two three.", pause=lambda: carry_on.wait(60)))
    thread = opened(client, strategy.id)
    with client.stream("POST", f"{thread}/send", json=HELLO) as answer:
        assert next(each for each in frames(answer) if each["type"] == "assistant_token")["text"] == "One "
    busy = client.post(f"{thread}/send", json=HELLO)
    assert (busy.status_code, busy.json()["code"]) == (409, "busy")
    carry_on.set()
    (reply,) = until(lambda: client.get(f"{thread}/messages").json()["messages"][1:])
    assert (reply["content"], reply["ok"]) == ("One two three.", True)


def test_more_streams_than_the_framework_has_threads_hold_nothing_up(
    make_app, listen, model, store, strategy
):
    count = 45
    client, carry_on = listen(make_app(**model.environment)), threading.Event()
    all_waiting = threading.Barrier(count + 1, timeout=120)
    model.script(Say("One two.", pause=lambda: (all_waiting.wait(), carry_on.wait(120))))
    ids = [
        store.strategies.add(
            strategy.source, strategy.version, ["BTC"], Costs(fee_bps=fee), origin="user", seen_until=None
        ).id
        for fee in range(count)
    ]
    with ThreadPoolExecutor(count) as pool:
        turns = [pool.submit(client.post, f"{opened(client, id)}/send", json=HELLO) for id in ids]
        try:
            all_waiting.wait()
            assert client.get("/api/strategies").json()["total"] == count + 1
            assert client.post("/api/halt").json()["halted"]
            assert not any(turn.done() for turn in turns)
        finally:
            carry_on.set()
    assert [list(frames(turn.result()))[-1]["text"] for turn in turns] == ["One two."] * count


def test_the_event_stream_follows_the_log_and_resumes_without_a_gap(make_app, listen, store):
    client = listen(make_app())
    store.events.add("note", "Before.")
    with client.stream("GET", "/api/events/stream") as answer:
        heard = frames(answer)
        assert next(heard) == {"type": "ready", "last_id": 1}
        store.events.add("note", "Two\nlines.", data={"ratio": float("inf")})
        event = next(heard)
    assert (event["type"], event["message"], event["data"]) == ("event", "Two\nlines.", {"ratio": None})

    with store.database.transaction():
        for number in range(450):
            store.events.add("note", str(number))
    with client.stream("GET", "/api/events/stream?after=0", headers={"last-event-id": "2"}) as answer:
        heard = frames(answer)
        assert [next(heard).get("message") for _ in range(451)] == [None, *map(str, range(450))]
    assert client.get("/api/events", params={"limit": 1}).json()["events"][0]["message"] == "449"
