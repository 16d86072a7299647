"""The settings that can be changed while the hive runs, and the language model. No answer holds a key."""

import threading
from typing import Annotated, Literal
from urllib.parse import urlsplit

from fastapi import APIRouter
from fastapi import Body as Content
from pydantic import Field, JsonValue

from daemon.models.endpoint import MODEL, NoModelError, configured_endpoint
from daemon.models.saved import forget_model, model_variables, save_model
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane
from forven_actors.operations.settings import Setting, changeable, save_settings, with_saved
from forven_core.errors import ConfigError
from forven_core.model import Model
from forven_core.store import Store
from forven_core.store.spend import DEEPDIVE, Payer
from serve_app.api.backend import AppBackend, Backend
from serve_app.api.inputs import Body

router = APIRouter(prefix="/settings", tags=["Settings"])


class ChosenModel(Body):
    provider: Literal["openai", "anthropic"] = Field(
        description="openai also stands for a compatible server."
    )
    name: str = Field(min_length=1, max_length=200)
    base_url: str = Field("", max_length=500, description="By default, the provider's own.")
    api_key: str = Field(
        "", pattern=r"^\s*[!-~]{0,500}\s*$", description="Left out, it is kept only for the same address."
    )


class ModelInUse(Model):
    provider: str = ""
    name: str = Field("", description="Empty if there is none.")
    base_url: str = ""
    has_key: bool = False
    from_environment: bool = Field(description="It cannot then be changed here.")
    fault: str | None = None


class Settings(Model):
    settings: dict[str, Setting]
    model: ModelInUse


class ModelReply(Model):
    reply: str


@router.get("")
def get_settings(backend: AppBackend) -> Settings:
    return Settings(settings=changeable(backend.store, backend.config), model=_model_in_use(backend))


@router.put("")
async def set_settings(values: Annotated[dict[str, JsonValue], Content()], backend: AppBackend) -> Settings:
    """By name, as {"research.throughput": "light"}. Those left out return to their defaults."""
    await backend.act(Lane.QUICK, save_settings, backend.config, values)
    return await backend.run(Lane.WAITING, _applied, backend)


@router.put("/model")
async def set_model(body: ChosenModel, backend: AppBackend) -> Settings:
    """The key is kept in the workspace, and sent only to this provider at this address."""
    if _from_environment(backend):
        raise ConfigError(f"The server's {MODEL} names the model. Start it without that to choose one here.")

    def save(store: Store) -> None:
        save_model(store.home, **{name: value.strip() for name, value in body})
        store.events.add("settings", f"The model is now {body.provider}:{body.name}.")

    await backend.act(Lane.QUICK, save)
    return await backend.run(Lane.WAITING, _applied, backend)


@router.delete("/model")
async def remove_model(backend: AppBackend) -> Settings:
    """Forgets the saved model and its key."""
    await backend.run(Lane.QUICK, forget_model, backend.store.home)
    return await backend.run(Lane.WAITING, _applied, backend)


@router.post("/model/test")
async def try_model(backend: AppBackend) -> ModelReply:
    """Asks the model for one word, which is charged as chat."""

    def ask() -> ModelReply:
        from langchain_core.messages import HumanMessage

        said = backend.deepdive.model.stream(
            [HumanMessage("Reply with the word OK.")], [], Payer(DEEPDIVE, "test")
        )
        return ModelReply(reply="".join(each for each in said if isinstance(each, str))[:100])

    return await backend.run(Lane.WAITING, ask)


def renew_chat(backend: Backend) -> None:
    backend.deepdive = backend.deepdive.under(with_saved(backend.store, backend.config))


def _applied(backend: Backend) -> Settings:
    renew_chat(backend)
    backend.host.call(_renew_research)
    return get_settings(backend)


def _renew_research(hive: LocalHive) -> None:
    """In the background, since the loop first ends the task in hand."""
    from forven_actors.researcher import Researcher

    threading.Thread(target=hive.shared(Researcher).renew, name="renewing", daemon=True).start()


def _from_environment(backend: Backend) -> bool:
    return bool(backend.deepdive.environment.get(MODEL, "").strip())


def _model_in_use(backend: Backend) -> ModelInUse:
    fixed = _from_environment(backend)
    try:
        endpoint = configured_endpoint(model_variables(backend.store.home, backend.deepdive.environment))
    except NoModelError as error:
        return ModelInUse(from_environment=fixed, fault=backend.redact(str(error)))
    if endpoint is None:
        return ModelInUse(from_environment=False)
    address = endpoint.base_url or ""
    return ModelInUse(
        provider=endpoint.provider,
        name=endpoint.name,
        base_url=urlsplit(address).netloc.rpartition("@")[2]
        if fixed
        else address,  # The rest may hold a secret.
        has_key=bool(endpoint.api_key),
        from_environment=fixed,
    )
