"""Harvest, from a folder and from a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from research_bench import NOON, PLANTED, real, staged, thesis

from daemon.research.jobs import job_lock
from forven_actors.operations.pipeline import standing
from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.config_file import validated
from forven_core.errors import ConfigError

FEED = """<?xml version="1.0"?><rss version="2.0"><channel><title>Blog</title>
<item><title>Weekend effect</title><link>{url}/linked</link>
<description>&lt;b&gt;Bitcoin&lt;/b&gt; drifts up on Sundays</description></item>
<item><title>We are hiring</title><description>Join us</description></item></channel></rss>"""
PAGE = '<nav>momentum</nav><script>trend()</script><p>Breakouts \x1b[2J run.</p><img src="{url}/linked">'


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        url, path = self.server.url, self.path.partition("?")[0]
        moved = {"/moved": "/page", "/away": self.server.other + "/page", "/loop": "/loop"}
        bodies = {
            "/feed": FEED.format(url=url),
            "/page": PAGE.format(url=url),
            "/big": "trend " * 5000,
            "/slow": "",
        }
        self.send_response(302 if path in moved else 200 if path in bodies else 404)
        self.send_header("Content-Type", "application/rss+xml" if path == "/feed" else "text/html")
        self.send_header("Location", moved.get(path, ""))
        self.end_headers()
        try:
            self.wfile.write(bodies.get(path, "").encode())
            while path == "/slow" and not self.server.closing.wait(0.05):
                self.wfile.write(b" ")
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


@pytest.fixture
def sites():
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Site) for _ in range(2)]
    for server, other in zip(servers, servers[::-1], strict=True):
        server.url, server.other = (f"http://127.0.0.1:{each.server_port}" for each in (server, other))
        server.paths, server.closing = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


def note(store, name, text):
    (store.home / "notes").mkdir(exist_ok=True)
    (store.home / "notes" / name).write_text(text)


def test_it_reads_what_is_listed_and_nothing_else(store, sites):
    site, other = sites
    sources = [f"{site.url}/{path}" for path in ("feed?key=secret", "moved", "away", "loop", "big", "absent")]
    found = staged(store, autonomous_discovery={"sources": sources, "max_bytes": 2000})[0].desk.discover()
    assert [(each.claim, each.source) for each in found.crucibles] == [
        ("Weekend effect. Bitcoin drifts up on Sundays", f"{site.url}/feed"),
        ("Breakouts [2J run.", f"{site.url}/moved"),
    ]
    for problem, expected in zip(
        found.problems, ("List that", "over 3 times", "2,000 bytes", "404"), strict=True
    ):
        assert expected in problem
    assert ("/linked" in site.paths, other.paths) == (False, [])


def test_a_page_that_drips_for_ever_is_given_up(store, sites):
    discovery = {"sources": [f"{sites[0].url}/slow"], "timeout_seconds": 0.5}
    (problem,) = staged(store, autonomous_discovery=discovery)[0].desk.discover().problems
    assert "over 0.5 seconds" in problem


@pytest.mark.parametrize("source", ["file:///notes.txt", "notes.txt", "http://"])
def test_a_source_must_be_a_web_address(source):
    with pytest.raises(ConfigError, match="https://"):
        validated(HiveConfig, {"research": {"autonomous_discovery": {"sources": [source]}}}, "settings")


def test_harvested_crucibles_wait_for_a_person_and_are_read_once(store, tmp_path):
    store.control.set_mode("semi")
    note(store, "a.md", "# Dips\n\nOversold markets bounce.")
    note(store, "b.txt", "Volume leads price.")
    note(store, "c.txt", "Buy milk.")
    (tmp_path / "private.txt").write_text("Breakouts are my secret.")
    (store.home / "notes/link.txt").symlink_to(tmp_path / "private.txt")
    loop, lab = staged(store)
    assert loop.run(1).crucibles_created == 0  # discovery is off

    dips, volume = loop.desk.discover().crucibles
    assert (loop.desk.discover().crucibles, loop.run(2).crucibles, lab.searches) == ([], {"proposed": 2}, [])
    promotion.approve(store, store.approvals.latest("crucible", dips.id).id, HiveConfig())
    promotion.deny(store, store.approvals.latest("crucible", volume.id).id)
    assert loop.run(1).crucibles == {"active": 1, "denied": 1}
    assert "rsi" in lab.searches[0][0].thesis.indicators


def test_the_limits_on_a_harvest(store):
    note(store, "a.txt", "Volume leads price.")
    note(store, "b.txt", "Trends persist.")
    desk = staged(store, autonomous_discovery={"max_crucibles": 1})[0].desk
    with job_lock(store.home, "harvest-1"):
        assert not desk.discover().created
    assert [len(desk.discover().crucibles) for _ in range(3)] == [1, 1, 0]


def test_a_harvest_waits_while_too_many_await_approval(store, monkeypatch):
    monkeypatch.setattr("daemon.research.harvest._MAX_PROPOSED", 1)
    note(store, "a.txt", "Volume leads price.")
    note(store, "b.txt", "Trends persist.")
    desk = staged(store)[0].desk
    assert [len(desk.discover().crucibles) for _ in range(2)] == [1, 0]


def test_a_harvested_rule_counts_as_having_seen_every_bar_so_far(store):
    store.control.set_mode("semi")
    note(store, "tip.md", f"A sure thing.\n\n```python\n{PLANTED}\n```\n")
    loop = real(store, autonomous_discovery={"enabled": True, "mode": "autonomous"})
    run = loop.run(2)
    entrant = loop.desk.crucible(loop.desk.crucibles().crucibles[0].id).candidates[-1]
    assert (run.looks_taken, entrant.state) == (0, "held")
    advice = standing(store, entrant.strategy_id, HiveConfig())
    assert (advice.next_command.split()[1], entrant.note in advice.waiting_for[-1]) == ("crucibles", True)
    assert store.strategies.get(entrant.strategy_id).seen_until == NOON


def test_quoting_a_stored_rule_costs_it_neither_its_sealed_bars_nor_its_certificate(store):
    store.control.set_mode("semi")
    loop = real(store, autonomous_discovery={"enabled": True, "mode": "autonomous"})
    loop.desk.add(thesis("zscore", rule=PLANTED))
    (id,) = loop.run(1).markets[0].certified
    before = store.strategies.get(id)
    note(store, "copy.py", before.source)
    assert loop.run(2).crucibles_created == 1
    assert (store.strategies.get(id), store.evidence.certificate_fault(id)) == (before, None)


@pytest.mark.parametrize("junk", ["<pre>", "<a ", "<!--", "```a\n", "\0"])
def test_malformed_pages_are_read_as_far_as_they_go(store, junk):
    note(store, "empty.html", "")
    note(store, "page.html", "<p>Caf\u00e9 volume leads price.</p>" + junk * 100_000)
    found = staged(store)[0].desk.discover()
    assert (found.crucibles[0].claim[:24], found.problems) == ("Caf\u00e9 volume leads price.", [])
