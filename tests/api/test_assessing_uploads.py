"""A file of returns, judged over HTTP."""

import numpy as np
import pandas as pd
import pytest

from forven_actors import assess


def test_an_upload_is_judged_as_in_python_with_the_api_key_alone(client):
    dates = pd.date_range("2020-01-01", periods=500)
    frame = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (500, 4)), dates, list("abcd"))
    market = frame.pop("d")
    del client.headers["x-operator-key"]
    files = {"file": ("r.csv", frame.to_csv()), "benchmark_file": ("m.csv", market.to_csv())}
    found = client.post("/api/assessments", files=files, data={"trials": "50"}).json()
    expected = assess(frame, trials=50, benchmark=market)
    assert found["deflated_sharpe"] == pytest.approx(expected.deflated_sharpe)
    assert found["against_benchmark"]["beta"] == pytest.approx(expected.against_benchmark.beta)
    refused = client.post("/api/assessments", files={"file": ("r.csv", frame.cumsum().to_csv())})
    assert refused.is_client_error and "running total" in refused.text
