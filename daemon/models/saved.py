"""The model that was chosen in the console. It is kept as the variables that would name it, in a private file."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from daemon.models.endpoint import BASE_URL, MODEL, configured_endpoint, key_variable
from forven_core.errors import ConfigError
from forven_core.store.database import explained

FILE = "model.json"


def model_variables(home: Path, environment: Mapping[str, str]) -> Mapping[str, str]:
    """The environment's if it names a model, else the saved ones. Never some of each, or a key could go astray."""
    if environment.get(MODEL, "").strip() or not (path := home / FILE).exists():
        return environment
    with explained(home):
        text = path.read_bytes()
    try:
        return {name: str(value) for name, value in json.loads(text).items()}
    except (ValueError, AttributeError):
        return {}  # as if none were saved, so that the hive starts and it can be saved again


def save_model(home: Path, provider: str, name: str, base_url: str, api_key: str) -> None:
    """With no key, the saved one is kept only if the provider and its address are unchanged."""
    held, variable = model_variables(home, {}), key_variable(provider)
    api_key = api_key or (held.get(variable, "") if held.get(BASE_URL) == base_url else "")
    if not (api_key or base_url):
        raise ConfigError("api_key is missing. Only a server at an address of your own can do without one.")
    variables = {MODEL: f"{provider}:{name}", BASE_URL: base_url, variable: api_key}
    endpoint = configured_endpoint(variables)
    assert endpoint is not None
    if "@" in urlsplit(base_url).netloc or "?" in base_url:
        raise ConfigError(
            "base_url is shown to others, so it cannot hold a password or a query. Leave that out."
        )
    if api_key and not endpoint.may_have_key:
        raise ConfigError(
            "base_url is plain HTTP to another machine, where a key could be read. Use https://."
        )
    with explained(home):
        descriptor, draft = tempfile.mkstemp(prefix=FILE, dir=home)  # which only its owner can read
        with os.fdopen(descriptor, "w") as file:
            json.dump(variables, file)
        Path(draft).replace(home / FILE)


def forget_model(home: Path) -> None:
    with explained(home):
        (home / FILE).unlink(missing_ok=True)
