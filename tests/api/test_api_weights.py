"""Outside weights over HTTP."""

import numpy as np
import pandas as pd

from forven_core.markets.generated import noise_market
from serve_app.access import API_HEADER


def test_a_file_is_checked_and_only_the_operator_pushes(client, host):
    market = noise_market("A", 1, years=1, bar_seconds=86_400)
    client.app.state.store.markets.add(market)
    weights = pd.Series(np.resize([0.5, -0.5], len(market.bars)), market.bars.timestamp, name="weight")
    file = {"file": ("weights.csv", weights.rename_axis("timestamp").to_csv())}
    checked = client.post("/api/weights/check", data={"markets": "A"}, files=file).json()
    assert (checked["verdict"], checked["look"]) == ("rejected", None)

    terms = {"name": "a/b", "markets": "A", "hypothesis": 'Dips """ are bought\nby slow funds.'}
    trial = client.post("/api/weights", json=terms).json()
    path, push = "/api/weights/a/b/pushes", {"weights": {"A": 0.5}}
    assert client.post(path, json=push).json()["trial_id"] == trial["id"]
    assert client.post(path, json=push | {"stamp": 0}).status_code == 422
    assert "cap of 1" in client.post(path, json={"weights": {"A": 2}}).text
    client.headers = {API_HEADER: client.headers[API_HEADER]}
    assert client.post(path, json=push).status_code in (401, 403)
    assert len(client.app.state.store.pushes.series("a/b").value) == 1
