"""The chat about one strategy. Reading it opens no thread: the first message does."""

from fastapi import Response

from daemon.deepdive.chat import Deepdive
from forven_core.errors import ForvenError
from serve_app.console.pages import Visit, Visiting, page_router

router = page_router()


@router.get("/strategies/{id}/deepdive")
def deepdive(id: str, visit: Visiting, thread: str | None = None) -> Response:
    chat = Deepdive(visit.store, visit.config)
    threads = chat.threads.list(id)
    shown = next((each for each in threads if each.id == thread), None) or chat.threads.active(id)
    messages = chat.threads.messages(shown.id) if shown else []
    names: dict[str | None, str] = {}
    tools = {}
    for message in messages:  # in order, since some models give the same call id again in a later round
        names.update({call.id: call.name for call in message.tool_calls})
        tools[message.id] = names.get(message.call_id, "tool").removeprefix("deepdive_")
    return visit.page(
        "deepdive.html",
        record=visit.store.strategies.get(id),
        thread=shown,
        messages=[visit.redact(each) if each.role == "error" else each for each in messages],
        tools=tools,
        change=chat.edits.diff(shown.id) if shown else "",
        cap=chat.cost_cap(),
        archived=[each for each in threads if each.archived_at is not None],
        no_model=visit.redact(_why_no_model(visit)),
    )


def _why_no_model(visit: Visit) -> str:
    try:
        _ = visit.backend.deepdive.model
    except ForvenError as error:
        return str(error)
    return ""
