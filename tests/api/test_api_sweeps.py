"""Sweeps and comparisons over HTTP."""

RULE = "n = 24\nlong_entry = close > sma(close, n)\nlong_exit = not long_entry\n"


def test_they_take_the_api_key_until_a_look_and_read_no_file(make_app, connect, store, strategy, tmp_path):
    client = connect(make_app(FORVEN_API_KEY="user", FORVEN_OPERATOR_KEY="operator"))
    (tmp_path / "rule.txt").write_text(RULE)

    def post(route, **body):
        return client.post(
            f"/api/backtests/{route}", json=body | {"markets": "BTC"}, headers={"x-api-key": "user"}
        )

    sweep, both = {"strategy": RULE, "grid": {"n": "10:30:10"}}, [strategy.id, RULE]
    assert sorted(each["parameters"]["n"] for each in post("sweep", **sweep).json()["settings"]) == [
        10,
        20,
        30,
    ]
    assert [each["name"] for each in post("compare", strategies=both).json()["strategies"]] == [
        strategy.id,
        "rule 2",
    ]
    assert post("sweep", **sweep, unseal=True).status_code == 401
    assert post("compare", strategies=both, unseal=True).status_code == 401
    assert post("compare", strategies=[RULE, str(tmp_path / "rule.txt")]).status_code == 404
    assert post("sweep", strategy=RULE, grid={"n": "1:1e9"}).status_code == 422
    assert store.looks.total() == 0
