"""One strategy: its evidence, its charts, its versions and the chat about it."""

from typing import NamedTuple

from fastapi import Response
from markdown_it import MarkdownIt
from markupsafe import Markup

from daemon.deepdive.chat import Deepdive
from daemon.floor.controls import live_positions
from daemon.research.look_budget import traded_by
from forven_actors.operations.backtesting import run_on
from forven_actors.operations.exporting import FILES
from forven_actors.operations.operation import Lane
from forven_actors.operations.pipeline import standing
from forven_actors.operations.strategy_detail import strategy_detail
from forven_core.errors import ForvenError, NotFoundError
from forven_core.store import ForwardRecord, Store, StrategyRecord
from forven_core.store.edits import rule_diff
from forven_core.store.roster import Roster
from forven_core.store.stages import TRADING_STAGES
from forven_core.store.strategies import TRIAL
from forven_core.store.trials import TrialLog
from forven_core.strategies.language import parse
from forven_core.strategies.loading import whole_markets
from gauntlet.trials import ForwardTrial
from serve_app.console.pages import PAGE, Visit, Visiting, page_router

router = page_router()


class _ReplyMarkdown(MarkdownIt):
    """A model's text may hold no HTML, load no image, and link only to the web."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True})
        self.enable(["table", "strikethrough"]).disable("image")

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))

    def __call__(self, text: str) -> Markup:
        return Markup(self.render(text))


class ChartedBars(NamedTuple):
    """How far a strategy's charts go, the present seal, and the bounds of the bars that its look counted."""

    until: int
    sealed_from: int
    judged: tuple[int, int] | None = None


@router.get("/strategies/{id}")
def evidence(id: str, visit: Visiting) -> Response:
    store = visit.store
    record = store.strategies.get(id)
    trial = id if record.origin == TRIAL else TrialLog(store).of(id)
    return visit.page(
        "evidence.html",
        record=record,
        found=strategy_detail(store, id),
        standing=standing(store, id, visit.config),
        forward=forward_records(store, id),
        agents=[each for each in Roster(store).agents() if each.strategy_id == id],
        grant=store.approvals.live_grant(id),
        positions=live_positions(store, id),
        charted=_charted_bars(store, record),
        trial=visit.redact(ForwardTrial(store, trial).report()) if trial else None,
        FILES=FILES,
    )


@router.get("/strategies/{id}/charts")
async def charts(id: str, visit: Visiting) -> Response:
    def draw(store: Store) -> Response:
        record = store.strategies.get(id)
        rule, charted = parse(record.source), _charted_bars(store, record)
        store.markets.open_until(traded_by(record))  # which says what to do if the seal leaves no bars
        markets = whole_markets(store, record.markets, rule, charted.until)
        return visit.part(
            "charts.html", run=run_on(markets, rule, record.costs, ", ".join(record.markets)), charted=charted
        )

    return await visit.backend.act(Lane.HEAVY, draw)


@router.get("/strategies/{id}/versions")
def versions(id: str, visit: Visiting) -> Response:
    strategies = visit.store.strategies
    line = [record := strategies.get(id)]
    while line[0].parent_id and len(line) < PAGE:
        line.insert(0, strategies.get(line[0].parent_id))
    line += strategies.heirs(id, PAGE)
    changes = [
        rule_diff(strategies.get(each.parent_id), each, whole=True) if each.parent_id else "" for each in line
    ]
    return visit.page("versions.html", record=record, versions=list(zip(line, changes, strict=True)))


def forward_records(store: Store, id: str) -> dict[str, ForwardRecord]:
    return {stage: found for stage in TRADING_STAGES if (found := store.forward.get(id, stage))}


def _charted_bars(store: Store, record: StrategyRecord) -> ChartedBars:
    """A chart is no look, so it shows only those sealed bars that a look at this strategy has paid for."""
    seal = store.markets.seal(traded_by(record))
    if look := store.looks.last_sight(record.id):
        closed, sealed_from = look
        return ChartedBars(max(seal, closed), seal, (max(sealed_from, (record.seen_until or 0) + 1), closed))
    return ChartedBars(seal, seal)


@router.get("/strategies/{id}/deepdive")
def deepdive(id: str, visit: Visiting, thread: str | None = None, offset: int = 0) -> Response:
    """Reading it opens no thread: the first message does."""
    chat = Deepdive(visit.store, visit.config)
    shown = chat.threads.get(thread) if thread else chat.threads.active(id)
    if shown and shown.strategy_id != id:
        raise NotFoundError(f"Thread {shown.id} is about {shown.strategy_id}. Open it from that strategy.")
    if shown:
        visit.backend.deepdive.threads.close_cut_off_turn(shown.id)
    # A result is named by its call, which may be on the page before.
    messages = chat.threads.latest(shown.id, 2 * PAGE, offset) if shown else []
    names: dict[str | None, str] = {}
    tools = {}
    for message in messages:  # in order, since some models give the same call id again in a later round
        names.update({call.id: call.name for call in message.tool_calls})
        tools[message.id] = names.get(message.call_id, "tool").removeprefix("deepdive_")
    return visit.page(
        "deepdive.html",
        record=visit.store.strategies.get(id),
        thread=shown,
        messages=visit.redact.transcript(messages[-PAGE:]),
        pages=(offset, PAGE, chat.threads.length(shown.id) if shown else 0),
        tools=tools,
        markdown=_ReplyMarkdown(),
        change=chat.edits.diff(shown.id) if shown else "",
        cap=chat.cost_cap(),
        is_readers=bool(shown and chat.threads.is_readers(shown.id)),
        archived=[each for each in chat.threads.list(id, PAGE) if each.archived_at is not None],
        no_model=visit.redact(_why_no_model(visit)),
    )


def _why_no_model(visit: Visit) -> str:
    try:
        _ = visit.backend.deepdive.model
    except ForvenError as error:
        return str(error)
    return ""
