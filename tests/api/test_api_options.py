"""Chains, straddles and headlines over HTTP."""

from option_cases import quotes

from forven_core.config import HiveConfig
from serve_app.api import build_app


def test_a_chain_becomes_a_surface_and_a_market(client):
    upload = {"file": ("chain.csv", quotes(10).to_csv(index=False))}
    assert client.post("/api/chains", data={"name": "A/B"}, files=upload).json()["snapshots"] == 10
    assert 0.2 < client.get("/api/chains/A/B/surface", params={"at": "2021-01-05"}).json()["level"] < 0.23
    found = client.get("/api/chains/A/B/straddle", params={"strike": 100, "expiry": "2021-02-19"}).json()
    assert 0 < found["bid"] < found["ask"]
    assert (
        client.post("/api/straddles", json={"source": "A/B", "name": "S"}).json()["instrument"] == "straddle"
    )
    assert "follows no exchange" in client.get("/api/orderbooks/S").text
    assert client.delete("/api/chains/A/B").json() == client.get("/api/chains").json() == {"chains": []}


def test_headlines_are_uploaded_and_a_caller_names_no_feed(client):
    upload = {"file": ("news.csv", "time,title\n2024-03-01 08:00,A hack\n2024-03-02 09:00,Calm\n")}
    assert (
        client.post("/api/news", data={"name": "N", "keywords": ["hack"]}, files=upload).json()["rows"] == 1
    )
    assert "research.news_feeds" in client.post("/api/news", data={"name": "N"}).text
    assert client.post("/api/news", data={"name": "N", "feeds": "x"}, files=upload).status_code == 422


def test_the_settings_page_shows_no_feeds_address(host, connect):
    feeds = ["https://news.example/rss?token=made-up"]
    research = {"news_feeds": feeds, "autonomous_discovery": {"sources": feeds}}
    app = build_app(host, HiveConfig(home=host.config.home, research=research), {})
    text = connect(app).get("/settings").text
    assert ("news_feeds" in text, "made-up" in text) == (True, False)
