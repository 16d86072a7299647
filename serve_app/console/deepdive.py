"""The chat about one strategy. Reading it opens no thread: the first message does."""

from fastapi import Response

from daemon.deepdive.chat import Deepdive
from forven_core.errors import ForvenError, NotFoundError
from serve_app.console.pages import PAGE, Visit, Visiting, page_router

router = page_router()


@router.get("/strategies/{id}/deepdive")
def deepdive(id: str, visit: Visiting, thread: str | None = None, offset: int = 0) -> Response:
    chat = Deepdive(visit.store, visit.config)
    shown = chat.threads.get(thread) if thread else chat.threads.active(id)
    if shown and shown.strategy_id != id:
        raise NotFoundError(f"Thread {shown.id} is about {shown.strategy_id}. Open it from that strategy.")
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
        change=chat.edits.diff(shown.id) if shown else "",
        cap=chat.cost_cap(),
        archived=[each for each in chat.threads.list(id, PAGE) if each.archived_at is not None],
        no_model=visit.redact(_why_no_model(visit)),
    )


def _why_no_model(visit: Visit) -> str:
    try:
        _ = visit.backend.deepdive.model
    except ForvenError as error:
        return str(error)
    return ""
