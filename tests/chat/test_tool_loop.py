"""The providers' real clients against scripted replies."""

import os
import threading
from contextlib import nullcontext

import httpx2
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith.utils import get_env_var
from scripted_model import PROVIDERS, Refuse, Say, ScriptedModel, tool_results

from daemon.models.configured import configured_model
from daemon.models.endpoint import (
    _PROVIDERS,
    Endpoint,
    ModelError,
    NoModelError,
    OverBudgetError,
    configured_endpoint,
    cost_usd,
)
from daemon.models.language_model import Reply, ToolCallRequest
from daemon.models.tool_loop import Result, answer, tool_loop
from forven_core.config.models import ModelsConfig
from forven_core.errors import ForvenError
from forven_core.store.spend import DEEPDIVE, Payer

WORK = Payer("research")
ASK = [HumanMessage("Go.")]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    @tool
    def double(x: int) -> str:
        """Twice x."""
        if x < 0:
            raise ForvenError("x is negative.")
        if x == 13:
            raise RuntimeError("a private detail")
        ran.append(x)
        return str(2 * x)

    return [double]


def model_at(server, store, **settings):
    prices = {server.label: {"input_usd": 2, "output_usd": 10}}  # so a scripted reply costs $0.003
    return configured_model(store, ModelsConfig(**{"prices": prices} | settings), server.environment)


def test_a_round_of_tools_and_then_an_answer(server, store, tools):
    server.script(Say("Let me see.", [("double", {"x": 21})]), Say("It is 42."))
    model = model_at(server, store)
    steps = list(tool_loop(model, ASK, tools, WORK))
    assert [type(step) for step in steps] == [str] * 3 + [Reply, ToolCallRequest, Result] + [str] * 3 + [
        Reply
    ]
    assert steps[-1].text == "It is 42."
    assert tool_results(server.requests[1]) == [("call_1_0", "42")]
    assert model.spend.of(WORK) == 0.006
    assert not steps[-1].charge.estimated


def test_text_arrives_while_the_server_is_still_writing(server, store):
    heard, waited = threading.Event(), []
    server.script(Say("One two.", pause=lambda: waited.append(heard.wait(20))))
    steps = tool_loop(model_at(server, store), ASK, [], WORK)
    assert next(steps) == "One "
    heard.set()
    assert (next(steps), waited) == ("two.", [True])


def test_bad_calls_go_back_to_the_model_and_run_nothing(server, store, tools, ran):
    faults = [
        (("double", '{"x": 12'), "not a JSON object"),
        (("double", "[1]"), "not a JSON object"),
        (("double", '{"x": NaN}'), "not a JSON object"),
        (("double", '{"x": "\\ud800"}'), "not a JSON object"),
        (("double", '{"x": ' + "[" * 50 + "]" * 50 + "}"), "not a JSON object"),
        (("double", {"x": "many"}), "x: Input should be a valid integer"),
        (("double", {}), "x: Field required"),
        (("double", {"x": 1, "y": 2}), "no argument 'y'"),
        (("double", {"x": -1}), "x is negative"),
        (("double", {"x": 13}), "the tool failed"),
        (("place_order", {}), "no tool 'place_order'"),
        (("not a name", {}), "not the name of a tool"),
    ]
    calls = [call for call, _ in faults]
    server.script(Say(calls=calls[:6]), Say("Hm \ud800", calls[6:]), Say("Sorry."))
    assert answer(model_at(server, store), ASK, tools, WORK) == "Sorry."
    for (_, expected), (_, output) in zip(faults, tool_results(server.requests[-1]), strict=True):
        assert expected in output
    assert not ran
    assert "private" not in str(server.requests)


def test_calls_with_no_id_or_the_same_id_are_told_apart(server, store, tools):
    server.script(Say(calls=[("double", {"x": x}, id) for x, id in enumerate(["a", "a", ""])]), Say("Done."))
    answer(model_at(server, store), ASK, tools, WORK)
    assert list(dict(tool_results(server.requests[1])).values()) == ["0", "2", "4"]


def test_endless_calls_stop_at_the_limits(server, store, tools, ran):
    server.script(Say("More.", [("double", {"x": 1})] * 10))
    assert answer(model_at(server, store), ASK, tools, WORK, max_rounds=3) == "More."
    assert len(ran) == 3 * 8
    choices = [request.get("tool_choice") for request in server.requests]
    assert choices in ([None] * 3 + ["none"], [None] * 3 + [{"type": "none"}])


def test_an_endless_reply_is_dropped_and_charged(server, store):
    server.script(Say("word " * 500))
    model = model_at(server, store, max_output_tokens=16)
    with pytest.raises(ModelError, match="ran far past"):
        answer(model, ASK, [], WORK)
    assert model.spend.of(WORK) > 16 * 10 / 1e6


def test_a_rate_limit_is_retried_and_a_refusal_is_free(server, store):
    model = model_at(server, store, retries=2)
    server.script(Refuse(429), Refuse(429), Say("At last."), Refuse(429, "Slow down, scripted-key"))
    assert answer(model, ASK, [], WORK) == "At last."
    with pytest.raises(ModelError, match=r"429.*Slow down, \*\*\*.*Wait"):
        answer(model, ASK, [], WORK)
    assert (len(server.requests), model.spend.of(WORK)) == (6, 0.003)


def test_a_server_that_is_down_is_free(server, store):
    with ScriptedModel(server.provider) as gone:
        model = model_at(gone, store, retries=0)
    with pytest.raises(ModelError, match="Connection"):
        answer(model, ASK, [], WORK)
    assert model.spend.of(WORK) == 0


@pytest.mark.parametrize("cut", ["close", "drop"])
def test_a_stream_cut_off_runs_nothing_and_is_not_free(server, store, tools, ran, cut):
    server.script(Say("x" * 300, [("double", {"x": 1})], cut=cut))
    model = model_at(server, store)
    with pytest.raises(ModelError):
        answer(model, [HumanMessage("y" * 3000)], tools, WORK)
    assert not ran
    assert 0.003 < model.spend.of(WORK) < 0.004


def test_a_reply_with_no_usage_is_charged_by_its_length(server, store):
    server.script(Say("x" * 300, usage=None))
    *_, reply = tool_loop(model_at(server, store), [HumanMessage("y" * 3000)], [], WORK)
    assert reply.charge.estimated
    assert reply.charge.cost_usd == pytest.approx(0.003, rel=0.01)


def test_the_daily_cap_stops_background_work_until_midnight(server, store, tools, monkeypatch):
    now = [10 * 86_400 - 5]
    monkeypatch.setattr(store.clock, "now", lambda: now[0])
    model = model_at(server, store, agent_daily_cost_cap_usd=0.006)
    answer(model, ASK, [], Payer(DEEPDIVE, "a thread"))
    server.script(Say(calls=[("double", {"x": 1})]))
    with pytest.raises(OverBudgetError, match="midnight"):
        answer(model, ASK, tools, WORK)
    assert len(server.requests) == 1 + 2
    now[0] += 5
    server.script(Say("Morning."))
    assert answer(model, ASK, tools, WORK) == "Morning."


def test_only_the_configured_endpoint_is_contacted(server, store, tools, monkeypatch):
    with ScriptedModel() as elsewhere:
        reached = []
        elsewhere.verify_request = lambda *_: reached.append(True)
        for name in ("LANGSMITH_ENDPOINT", "LANGSMITH_GATEWAY", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, elsewhere.url)
        monkeypatch.setenv("LANGSMITH_TRACING", "true")
        monkeypatch.setenv("LANGSMITH_API_KEY", "a-key")
        get_env_var.cache_clear()
        try:
            server.script(Say(calls=[("double", {"x": 1})]), Say("Done."))
            assert answer(model_at(server, store), ASK, tools, WORK) == "Done."
            wait_for_all_tracers()
        finally:
            get_env_var.cache_clear()
    assert not reached
    assert set(server.paths) in ({"/v1/chat/completions"}, {"/v1/messages"})


def test_prices_are_configured_or_listed_or_dear():
    def million(label, **settings):
        return cost_usd(Endpoint(*label.split(":")), ModelsConfig(**settings), 100_000, 10_000, 1.79e9) * 10

    assert million("anthropic:claude-opus-4-5") == pytest.approx(5 + 2.5)
    assert million("openai:home-made") == pytest.approx(15 + 7.5)
    assert million("openai:gpt-4o", prices={"openai:gpt-4o": {"input_usd": 0, "output_usd": 0}}) == 0


def test_no_model_is_a_normal_state_and_a_name_may_hold_colons(store):
    assert configured_model(store, ModelsConfig(), {}) is None
    local = {"FORVEN_LLM_MODEL": "openai:qwen3:8b", "FORVEN_LLM_BASE_URL": "http://127.0.0.1:1/v1"}
    assert configured_endpoint(local).name == "qwen3:8b"


@pytest.mark.parametrize(
    ("model", "url", "message"),
    [
        ("gpt-4o", "", "Write openai:NAME"),
        ("antropic:claude", "", "Did you mean 'anthropic'"),
        ("openai:gpt-4o", "", "Set OPENAI_API_KEY"),
        ("openai:local", "localhost:8080", "FORVEN_LLM_BASE_URL is"),
        ("openai:local", "http://127.0.0.1:port", "FORVEN_LLM_BASE_URL is"),
    ],
)
def test_a_model_named_wrongly_is_refused(model, url, message):
    with pytest.raises(NoModelError, match=message):
        configured_endpoint({"FORVEN_LLM_MODEL": model, "FORVEN_LLM_BASE_URL": url})


@pytest.fixture
def openai_itself(monkeypatch):
    """The scripted server, in the place of OpenAI's own address."""
    with ScriptedModel("openai", "gpt-5.6-luna") as server:
        address = server.environment.pop("FORVEN_LLM_BASE_URL")
        monkeypatch.setitem(_PROVIDERS, "openai", (address, "OPENAI_API_KEY"))
        yield server


def test_openai_itself_is_asked_by_the_responses_api(openai_itself, store, tools, ran):
    server, model = openai_itself, model_at(openai_itself, store)
    good, broken = ("double", {"x": 21}), ("double", '{"x": 1')
    server.script(Say("Hm.", [good, good]), Say(calls=[broken]), Say("It is 42."), Say("It", cut="close"))
    steps = list(tool_loop(model, ASK, tools, WORK, max_rounds=2))
    assert [step for step in steps if isinstance(step, str)] == ["Hm.", "It ", "is ", "42."]
    assert (ran, model.spend.of(WORK), set(server.paths)) == ([21, 21], 0.009, {"/v1/responses"})
    last = server.requests[-1]
    sent = [each.get("arguments", each.get("output")) for each in last["input"] if "call_id" in each]
    assert sent[:5] == ['{"x": 21}', '{"x": 21}', "42", "42", "{}"] and "not a JSON object" in sent[5]
    assert last["input"][1]["encrypted_content"] == "sealed"
    assert (last["store"], last["max_output_tokens"], last["tool_choice"]) == (False, 8192, "none")
    assert last["tools"][0]["strict"] is False  # or optional arguments would become required
    with pytest.raises(ModelError, match="cut off"):
        answer(model, ASK, tools, WORK)


@pytest.mark.parametrize(
    ("protocol", "reason"),
    [
        *(("openai", each) for each in ("length", "content_filter", "error", "abort")),
        *(
            ("anthropic", each)
            for each in ("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn")
        ),
        *(("responses", each) for each in ("max_output_tokens", "content_filter", "server_error")),
    ],
)
def test_a_reply_that_was_stopped_is_no_answer_and_runs_nothing(request, store, tools, ran, protocol, reason):
    with (
        nullcontext(request.getfixturevalue("openai_itself"))
        if protocol == "responses"
        else ScriptedModel(protocol) as server
    ):
        model = model_at(server, store)
        for calls in ([], [("double", {"x": 1})]):
            server.script(Say("Buy it, unless", calls, reason=reason))
            with pytest.raises(ModelError, match=r"cut off|The model failed"):
                answer(model, ASK, tools, WORK)
    assert (ran, len(server.requests)) == ([], 2)
    assert model.spend.of(WORK) == 0.006 or (reason == "server_error" and model.spend.of(WORK) > 0)


def test_a_compatible_servers_own_word_for_the_end_is_whole(store):
    with ScriptedModel("openai") as server:
        server.script(Say("Done.", reason="eos_token"))
        assert answer(model_at(server, store), ASK, [], WORK) == "Done."


@pytest.fixture
def unsent(monkeypatch):
    """Requests are answered with a refusal before any connection is made."""
    requests = []

    def refuse(_, request):
        requests.append(request)
        return httpx2.Response(401, json={})

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", refuse)
    return requests


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("url", "keyed"),
    [
        *((url, True) for url in ("", "https://models.example", "http://localhost:1", "http://[::1]:1")),
        *(
            (url, False)
            for url in ("http://192.0.2.7", "HTTP://127.0.0.1.example", "http://localhost.example")
        ),
    ],
)
def test_a_key_leaves_the_machine_only_by_https(store, unsent, monkeypatch, provider, url, keyed):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "made-up-key")
    named = {**os.environ, "FORVEN_LLM_MODEL": f"{provider}:m", "FORVEN_LLM_BASE_URL": url}
    with pytest.raises(ModelError, match="Check the key" if keyed else "plain HTTP"):
        answer(configured_model(store, ModelsConfig(), named), ASK, [], WORK)
    (request,) = unsent
    assert (b"made-up-key" in b"".join(value for _, value in request.headers.raw)) == keyed


@pytest.mark.parametrize(
    ("url", "path"),
    [
        *((url, "responses") for url in ("", "https://api.openai.com/v1/", "https://eu.api.openai.com/v1")),
        ("https://api.openai.com.example/v1", "chat/completions"),
    ],
)
def test_the_address_and_not_the_models_name_picks_the_protocol(store, unsent, url, path):
    for name in ("gpt-5.6-terra", "gpt-5-pro"):
        named = {
            "FORVEN_LLM_MODEL": f"openai:{name}",
            "FORVEN_LLM_BASE_URL": url,
            "OPENAI_API_KEY": "made-up",
        }
        with pytest.raises(ModelError):
            answer(configured_model(store, ModelsConfig(), named), ASK, [], WORK)
    assert [each.url.path for each in unsent] == [f"/v1/{path}"] * 2


def test_neither_a_proxy_nor_a_redirect_gets_a_plain_request(server, store, monkeypatch):
    with ScriptedModel() as elsewhere:
        reached = []
        elsewhere.verify_request = lambda *_: reached.append(True)
        for name in ("http_proxy", "all_proxy", "OPENAI_PROXY", "ANTHROPIC_PROXY"):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        server.script(Say("Direct."), Refuse(307, location=elsewhere.url))
        model = model_at(server, store)
        assert answer(model, ASK, [], WORK) == "Direct."
        with pytest.raises(ModelError, match="Redirects are not followed"):
            answer(model, ASK, [], WORK)
    assert (reached, model.spend.of(WORK)) == ([], 0.003)
