"""Makes a route, with its body or its query, out of an operation's declaration."""

import inspect
import re
from collections.abc import Container
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field, create_model

from forven_actors.hosting.records import Job
from forven_actors.operations.operation import Lane, Operation
from forven_core.store import Store
from forven_core.store.rows import MAX_INTEGER
from serve_app.access import needed, require
from serve_app.api.backend import AppBackend
from serve_app.api.inputs import MAX_PAGE, Body, no_file

R = TypeVar("R", bound=Operation)


def bind(
    router: APIRouter,
    route: str,
    operation: type[Operation],
    *,
    redact: bool = False,
    wait: bool = False,
    **fields: Any,
) -> None:
    """`route` is as "POST /agents/{agent_id}/retire". A job is answered with its record, unless the route must `wait`.

    `redact` is for a result that holds the server's messages. `fields` are declared more narrowly for HTTP.
    """
    method, path = route.split()
    if needed(method, f"/api{path}") is not operation.access:
        raise TypeError(f"The gate and {operation.__name__} differ on the keys that {route} needs.")
    in_path, as_job = re.findall(r"{(\w+)", path), operation.is_job() and not wait
    model = fields_model(operation, BaseModel if method == "GET" else Body, in_path, **fields)

    async def endpoint(
        http: Request, backend: AppBackend, given: BaseModel | None = None, **names: str
    ) -> Any:
        request = operation(**names, **(given.model_dump(exclude_unset=method != "GET") if given else {}))
        require(http.state.level, request.needs())
        if as_job:
            return await backend.run(Lane.JOB, lambda: backend.host.start_job(vetted(request, backend.store)))
        if operation.model_fields.keys() & {"strategy", "strategies"}:
            request = await backend.run(Lane.QUICK, vetted, request, backend.store)
        result = await backend.perform(request)
        return backend.redact(result) if redact else result

    def parameter(name: str, annotation: Any, **default: Any) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, **default)

    parameters = [
        parameter("http", Request),
        parameter("backend", AppBackend),
        *(parameter(each, str) for each in in_path),
    ]
    if method == "GET" and model.model_fields:
        parameters.append(parameter("given", Annotated[model, Query()]))
    elif as_job or any(field.is_required() for field in model.model_fields.values()):
        parameters.append(parameter("given", model))
    elif model.model_fields:
        parameters.append(parameter("given", model | None, default=None))
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    router.add_api_route(
        path,
        endpoint,
        methods=[method],
        name=operation.operation_name(),
        description=inspect.cleandoc(operation.__doc__ or ""),
        response_model=Job if as_job else operation.result(),
        status_code=202 if as_job else 200,
    )


def fields_model(
    operation: type[Operation], base: type[BaseModel] = Body, without: Container[str] = (), **narrowed: Any
) -> Any:
    """A model of the operation's fields that a caller over the network may give. Its pages are shorter."""
    fields: dict[str, Any] = {}
    for name, field in operation.model_fields.items():
        if name == "limit":
            fields[name] = int, Field(field.default or 100, ge=1, le=MAX_PAGE)
        elif name == "offset":
            fields[name] = int, Field(0, ge=0, le=MAX_INTEGER)
        elif name not in without and not field.exclude:
            attributes = field.asdict()["attributes"]
            fields[name] = Annotated[field.annotation, *field.metadata, Field(**attributes)]
    return create_model(f"{operation.__name__}Body", __base__=base, **fields | narrowed)


def vetted(request: R, store: Store) -> R:
    """None of its strategies can name a file. A job's mistyped market is refused now, and not after its turn."""
    from forven_core.markets.samples import SAMPLE_NAMES

    safe = request.with_strategies(lambda each: no_file(store, each, request.reserved_names(store)))
    for name in request.named_markets() if request.is_job() else ():
        if name not in SAMPLE_NAMES:
            store.markets.info(name)
    return safe
