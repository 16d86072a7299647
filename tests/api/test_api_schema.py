"""Requests generated from the OpenAPI document meet no server error. API_EXAMPLES asks for a longer run."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from forven_actors.hosting.records import Job

EXAMPLES = int(os.environ.get("API_EXAMPLES", "3"))
# One would contact an exchange, and the other never ends.
LEFT_OUT = {"POST /api/jobs/fetch", "GET /api/events/stream"}


@pytest.fixture
def _jobs_are_checked_but_not_run(host, monkeypatch):
    monkeypatch.setattr(
        host._jobs, "start", lambda kind, arguments, *_: Job(id="0", kind=kind, arguments={}, created_at=0)
    )


@pytest.mark.usefixtures("_jobs_are_checked_but_not_run")
def test_no_generated_request_meets_a_server_error(cluster, make_app, listen, strategy):
    client = listen(make_app())
    thread = client.post("/api/deepdive/threads", json={"strategy_id": strategy.id}).json()["id"]
    crucible = client.post("/api/crucibles", json={"claim": "Dips revert."}).json()["crucible"]["id"]
    agent = client.post("/api/agents", json={"strategy": strategy.id}).json()["id"]
    real = {
        "strategy_id": strategy.id,
        "strategy": strategy.id,
        "market": "BTC",
        "markets": ["BTC"],
        "name": "BTC",
    }
    real |= {
        "thread_id": thread,
        "crucible_id": crucible,
        "hypothesis_id": crucible,
        "agent_id": agent,
        "id": agent,
    }
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operations = [each for found in schema.get_all_operations() if (each := found.ok()).label not in LEFT_OUT]
    answered, keys = set(), {name: value for name, value in client.headers.items() if name.endswith("-key")}

    for operation in operations:
        modes = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

        @seed(1)
        @settings(
            max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck)
        )
        @given(modes, st.booleans())
        def run(case, made_up_names):
            for part in (case.path_parameters, case.query, case.body):
                if isinstance(part, dict) and not made_up_names:
                    part.update({name: real[name] for name in part.keys() & real.keys()})
            answer = case.call(base_url=str(client.base_url), headers=keys)
            if b'"no_model"' not in answer.content:
                case.validate_response(answer, checks=[not_a_server_error])
            answered.add((case.operation.label, answer.status_code // 100))

        run()
    assert {label for label, _ in answered} == {each.label for each in operations}
    assert sum(kind == 2 for _, kind in answered) > 30
