"""Keys, origins, sign-ins and limits, as a caller meets them."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from forven_core.clock import SimulatedClock
from forven_core.errors import ForvenError
from serve_app import access
from serve_app.api import gate

KEYS = {"FORVEN_API_KEY": "made-up-api-key", "FORVEN_OPERATOR_KEY": "made-up-operator-key"}
USER = {"x-api-key": KEYS["FORVEN_API_KEY"]}
OPERATOR = USER | {"x-operator-key": KEYS["FORVEN_OPERATOR_KEY"]}
OWN = {"origin": "http://127.0.0.1:8003"}

OPEN = {
    *("GET /api/health", "GET /api/session", "POST /api/session", "DELETE /api/session", "GET /sign-in"),
    *("GET /openapi.json", "GET /docs", "GET /favicon.ico"),
}
CHANGES_FOR_USERS = {
    "POST /api/backtests",
    "POST /api/backtests/sweep",
    "POST /api/backtests/compare",
    "POST /assess",
    "POST /api/assessments",
    "POST /api/deepdive/threads",
    "POST /api/deepdive/threads/x/send",
    "POST /api/deepdive/threads/x/archive",
    "POST /api/deepdive/threads/x/undo",
}


def test_every_route_asks_for_its_keys_and_documents_them(make_app, connect, host, monkeypatch):
    monkeypatch.setattr(host, "call", lambda function: {})  # A tick would start a cluster.
    app = make_app(**KEYS)
    client, documented = connect(app), app.openapi()["paths"]
    walked = set()
    for route in iter_route_contexts(app.routes):
        for method in (route.methods or set()) - {"HEAD"}:
            path = re.sub(r"{.*?}", "x", route.path)
            walked.add(name := f"{method} {path}")
            is_open = name in OPEN or name.startswith(("GET /docs/", "GET /static/"))
            keys = 0 if is_open else 1 if method == "GET" or name in CHANGES_FOR_USERS else 2
            for count, headers in enumerate([{}, USER, OPERATOR][: keys + 1]):
                # An unfit query or body stops an admitted request before it does anything lasting.
                answer = client.request(method, path, headers=headers, params={"after": "x"}, json=[])
                refused = answer.status_code == 401 or answer.headers.get("location", "").startswith(
                    "/sign-in"
                )
                assert refused == (count < keys), (name, count, answer.text)
            if operation := documented.get(route.path_format, {}).get(method.lower()):
                assert sum(map(len, operation["security"])) == keys, name
    assert len(walked) > 65 and walked >= CHANGES_FOR_USERS | {
        "POST /api/halt",
        "POST /api/hypotheses/discover",
    }


def test_a_wrong_key_is_refused_and_changes_nothing(make_app, connect, store):
    client = connect(make_app(**KEYS))
    for headers in (
        {"x-api-key": "made-up-api-ke"},
        {"x-api-key": "é".encode()},
        {"x-operator-key": KEYS["FORVEN_OPERATOR_KEY"]},
        USER | {"x-operator-key": KEYS["FORVEN_API_KEY"]},
    ):
        answer = client.post("/api/halt", headers=headers)
        assert (answer.status_code, answer.json()["code"]) == (401, "unauthorized")
        assert "made-up" not in answer.text
    assert store.control.halted() is None
    assert client.get("/api/health").json() == {"status": "ok"}
    assert client.get("/api/health", headers={"x-api-key": "wrong"}).status_code == 401
    assert client.get("/api/health", headers=USER).json()["mode"] == "observe"
    assert client.get("/api/unknown").status_code == 401


def test_a_look_takes_the_operators_key(make_app, connect, store, strategy):
    client, asked = connect(make_app(**KEYS)), {"strategy": strategy.id, "unseal": True}
    assert client.post("/api/backtests", json=asked, headers=USER).status_code == 401
    assert store.looks.count(["BTC"]) == 0
    assert client.post("/api/backtests", json=asked, headers=OPERATOR).json()["look"] == 1


@pytest.mark.parametrize("kept", [(), ("FORVEN_API_KEY",), ("FORVEN_OPERATOR_KEY",)])
def test_without_both_keys_only_this_machine_is_served(make_app, connect, kept):
    environment = {name: KEYS[name] for name in kept}
    app = make_app(**environment)
    client, keys = connect(app), OPERATOR | dict(app.state.access.keys.generated)
    for headers in (
        {"host": "rebound.example:8003"},
        {"host": "127.0.0.1.example"},
        {"host": "localhost:8003@example"},
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:3000"},
        {"origin": "null"},
        {"x-forwarded-for": "192.0.2.7, 127.0.0.1"},
    ):
        assert client.get("/api/mode", headers=keys | headers).status_code == 403, headers
    for headers in ({"host": "localhost:8003"}, {"host": "[::1]:8003"}, OWN):
        assert client.put("/api/mode", json={"mode": "semi"}, headers=keys | headers).status_code == 200
    assert connect(app, keyless=True).put("/api/mode", json={"mode": "semi"}).status_code == 401
    assert connect(app, "192.0.2.7").get("/api/mode", headers=keys).status_code == 403

    for address in ("0.0.0.0", "::", "", "192.0.2.7", "hive.example"):
        with pytest.raises(ForvenError, match="FORVEN_OPERATOR_KEY"):
            access.check_binding(address, environment)
        access.check_binding(address, KEYS)
    access.check_binding("::1", environment)


def test_keys_that_are_not_set_are_generated_kept_and_never_shown(make_app, connect, store):
    make_app()
    keys, client = access.generated_keys(), connect(make_app(), keyless=True)
    assert (store.home / "api.keys").stat().st_mode & 0o777 == 0o600 and len(set(keys.values())) == 2
    assert client.get("/api/approvals").status_code == 401
    assert client.post("/api/halt", headers={"x-api-key": keys["x-api-key"]}).status_code == 401
    assert client.post("/api/halt", headers=keys).json()["halted"]
    for key in keys.values():
        for path in ("/", "/sign-in", "/api/events", f"/api/strategies/{key}", f"/strategies/{key}"):
            assert key not in client.get(path, headers=keys).text, path

    (store.home / "api.keys").unlink()
    assert connect(make_app(), keyless=True).get("/api/mode", headers=keys).status_code == 401


@pytest.mark.parametrize(
    ("kept", "level"),
    [((), "operator"), (("FORVEN_API_KEY",), "operator"), (("FORVEN_OPERATOR_KEY",), "user")],
)
def test_a_link_signs_in_for_an_hour_and_never_stands_for_a_chosen_operator_key(
    make_app, connect, store, kept, level
):
    app = make_app(**{name: KEYS[name] for name in kept})
    app.state.access._clock = clock = SimulatedClock(3600)
    client, link = connect(app, keyless=True), access.sign_in_link("", access.generated_keys(), 0)
    for refused in (link, link.replace("=3600.", "=9600."), "/sign-in?token=é"):
        assert "has expired" in client.get(refused).text and not client.cookies
    clock.time = 3599
    assert client.get(link).headers["location"] == "/"
    assert client.get("/api/session").json() == {"level": level}
    assert "made-up" not in (store.home / "api.keys").read_text()


def test_only_an_operator_sets_the_chats_cap(make_app, connect):
    client, path = connect(make_app(**KEYS)), "/api/deepdive/cost-cap"
    client.post("/api/session", json={"api_key": KEYS["FORVEN_API_KEY"]})
    for headers in (USER, OWN):
        codes = [
            client.put(path, json={"cap_usd": cap}, headers=headers).status_code for cap in (0, 5, 5.01, 1e5)
        ]
        assert (codes, client.get(path).json()) == ([401] * 4, {"cap_usd": 5})
    assert client.put(path, json={"cap_usd": 1e5}, headers=OPERATOR).json() == {"cap_usd": 1e5}


def test_with_both_keys_other_machines_are_served(make_app, connect):
    client = connect(make_app(**KEYS), "192.0.2.7", "https://hive.example")
    assert client.get("/api/mode", headers=USER).status_code == 200
    assert client.get("/api/mode").status_code == 401
    signed_in = client.post("/api/session", json={"api_key": KEYS["FORVEN_API_KEY"]})
    assert "Secure" in signed_in.headers["set-cookie"]


def test_a_sign_in_stands_for_the_keys_on_this_servers_own_pages(make_app, connect, store):
    client = connect(make_app(**KEYS))
    keys = {"api_key": KEYS["FORVEN_API_KEY"], "operator_key": KEYS["FORVEN_OPERATOR_KEY"]}
    for wrong in ({"api_key": "no"}, {"operator_key": "no"}):
        assert client.post("/api/session", json=keys | wrong).status_code == 401
    assert not client.cookies

    assert (
        client.post("/api/session", json=keys | {"operator_key": ""}, headers=OWN).json()["level"] == "user"
    )
    assert client.get("/api/mode").status_code == 200
    assert client.post("/api/halt", headers=OWN).status_code == 401

    cookie = client.post("/api/session", json=keys, headers=OWN).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "made-up" not in cookie
    for headers in ({}, {"origin": "http://127.0.0.1:3000"}):
        assert client.post("/api/halt", headers=headers).status_code == 403
    assert store.control.halted() is None
    assert client.post("/api/halt", headers=OWN).json()["halted"]

    client.delete("/api/session", headers=OWN)
    assert client.get("/api/mode", headers={"cookie": cookie.partition(";")[0]}).status_code == 401


def test_a_sign_in_lasts_a_day(make_app, connect):
    app = make_app(**KEYS)
    app.state.access._clock = clock = SimulatedClock(0)
    client = connect(app)
    client.post("/api/session", json={"api_key": KEYS["FORVEN_API_KEY"]})
    clock.time = 86_399
    assert client.get("/api/mode").status_code == 200
    clock.time = 86_400
    assert client.get("/api/mode").status_code == 401


def test_bodies_are_limited_whether_or_not_their_length_is_declared(make_app, listen, monkeypatch, store):
    monkeypatch.setattr(gate, "MAX_UPLOAD_BYTES", 3_000_000)
    client = listen(make_app())

    def post(path, kind, head, size, declared):
        parts = [head, *[b"1,1\n" * 25_000] * (size // 100_000), b"\r\n--b--\r\n"]
        content = b"".join(parts) if declared else iter(parts)
        return client.post(path, content=content, headers={"content-type": kind})

    file = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    for declared in (True, False):
        refused = post("/api/backtests", "application/json", b"", 1_100_000, declared)
        assert (refused.status_code, refused.json()["code"]) == (413, "too_large")
        upload = "/api/markets/check", "multipart/form-data; boundary=b", file
        assert "a.csv" in post(*upload, 1_100_000, declared).json()["detail"]
        assert "3,000,000" in post(*upload, 3_100_000, declared).json()["detail"]


def test_errors_are_one_line_of_json_with_no_folder_or_key(make_app, connect, store, strategy):
    client = connect(make_app(**KEYS))
    client.headers.update(OPERATOR)
    for file in (store.home / "bars").iterdir():
        file.write_bytes(b"damaged")
    answers = [
        client.get("/api/markets/BTC"),
        client.get("/api/strategies", params={"limit": 0}),
        client.get("/api/strategies/line%0Abreak"),
        client.get(f"/api/strategies/{KEYS['FORVEN_OPERATOR_KEY']}"),
        client.put("/api/mode", content=b"{", headers={"content-type": "application/json"}),
        client.put("/api/mode", content=rb'{"mode": "\ud800"}', headers={"content-type": "application/json"}),
        client.post("/api/session", json=[KEYS["FORVEN_API_KEY"]]),
        client.patch("/api/mode"),
        client.get("/api/nothing"),
    ]
    assert [each.status_code for each in answers] == [503, 422, 404, 404, 422, 422, 422, 405, 404]
    for each in answers:
        assert each.json().keys() == {"code", "detail"} and each.json()["detail"].isprintable()
        assert str(store.home) not in each.text and "made-up" not in each.text
    (problem,) = client.post("/api/hypotheses/discover").json()["problems"]
    assert "$FORVEN_HOME/notes" in problem


def test_the_reference_page_names_only_this_server(client):
    page = client.get("/docs").text
    links = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(links) == 3 and '"validatorUrl": null' in page
    for link in links:
        assert link.startswith("/docs/") and client.get(link).status_code == 200
