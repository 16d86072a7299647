"""Which model to talk to, where, and at what price. The environment names it, to keep keys out of settings files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from forven_core.addresses import is_loopback
from forven_core.clock import utc
from forven_core.config.models import ModelsConfig, is_web_address
from forven_core.errors import ForvenError, did_you_mean

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

MODEL, BASE_URL = "FORVEN_LLM_MODEL", "FORVEN_LLM_BASE_URL"
_PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
}


class NoModelError(ForvenError):
    """No usable model is configured."""


class ModelError(ForvenError):
    """The server refused, could not be reached, or broke off."""


class OverBudgetError(ForvenError):
    """A cap on spend has been reached."""


@dataclass(frozen=True)
class Endpoint:
    provider: str
    name: str
    base_url: str | None = field(default=None, repr=False)
    api_key: str = field(default="", repr=False)

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def url(self) -> str:
        return self.base_url or _PROVIDERS[self.provider][0]

    @property
    def may_have_key(self) -> bool:
        """Not if others on the way could read it."""
        parts = urlsplit(self.url)
        return parts.scheme == "https" or is_loopback(parts.hostname or "")

    def client(self, config: ModelsConfig) -> "BaseChatModel":
        parts = urlsplit(self.url)
        # A redirect could lead anywhere, and a proxy can read plain HTTP, even if that is meant for loopback.
        route: dict[str, Any] = {"follow_redirects": False, "trust_env": parts.scheme == "https"}
        # Given no address or no key, the clients would take one from variables of their own.
        options: dict[str, Any] = {
            "model": self.name,
            "base_url": self.url,
            "api_key": (self.may_have_key and self.api_key) or "none",
            "max_tokens": config.max_output_tokens,
            "timeout": config.timeout_seconds,
            "max_retries": config.retries,
            "stream_usage": True,
        }
        if self.provider == "anthropic":
            import anthropic
            from langchain_anthropic import ChatAnthropic

            options |= {"http_client": anthropic.DefaultHttpxClient(**route), "anthropic_proxy": None}
            return ChatAnthropic.model_validate(options)
        import openai
        from langchain_openai import ChatOpenAI

        options |= {"http_client": openai.DefaultHttpxClient(**route), "openai_proxy": None}
        # Some of OpenAI's models take tools only by its Responses API, which keeps each reply unless told not to.
        if not self.base_url or f".{parts.hostname}".endswith(".api.openai.com"):
            return ChatOpenAI.model_validate(options | {"use_responses_api": True, "store": False})
        # What compatible servers have in common is chat completions, whatever their models are called.
        return ChatOpenAI.model_validate(options | {"use_responses_api": False})


def key_variable(provider: str) -> str:
    return _PROVIDERS[provider][1]


def configured_endpoint(environment: Mapping[str, str] = os.environ) -> Endpoint | None:
    """None when no model is named. One that is named wrongly raises NoModelError."""
    label = environment.get(MODEL, "").strip()
    if not label:
        return None
    provider, _, name = label.partition(":")
    if provider not in _PROVIDERS or not name or not label.isprintable():
        raise NoModelError(
            f"FORVEN_LLM_MODEL is {label[:100]!r}.{did_you_mean(provider, _PROVIDERS) if name else ''} "
            "Write openai:NAME or anthropic:NAME; for a local server, openai:NAME with FORVEN_LLM_BASE_URL."
        )
    base_url = environment.get(BASE_URL, "").strip() or None
    if base_url and not is_web_address(base_url):
        raise NoModelError(
            f"FORVEN_LLM_BASE_URL is {base_url[:100]!r}. Give an address such as http://127.0.0.1:8080/v1."
        )
    variable = key_variable(provider)
    key = environment.get(variable, "").strip()
    if not key and not base_url:
        raise NoModelError(f"{label} needs a key. Set {variable}, or FORVEN_LLM_BASE_URL for a local server.")
    return Endpoint(provider, name, base_url, key)


def cost_usd(
    endpoint: Endpoint, config: ModelsConfig, input_tokens: int, output_tokens: int, now: float
) -> float:
    """At the configured price, else the provider's listed one, else `unknown_price`. Cached input costs in full."""
    price = config.prices.get(endpoint.label)
    if price is None and (listed := _listed_cost(endpoint, input_tokens, output_tokens, now)):
        return listed
    price = price or config.unknown_price
    return (input_tokens * price.input_usd + output_tokens * price.output_usd) / 1e6


def is_priced(endpoint: Endpoint, config: ModelsConfig, now: float) -> bool:
    return endpoint.label in config.prices or bool(_listed_cost(endpoint, 1, 1, now))


def _listed_cost(endpoint: Endpoint, input_tokens: int, output_tokens: int, now: float) -> float | None:
    """From the table that ships inside genai-prices; nothing is fetched."""
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    try:
        found = calc_price(
            usage, endpoint.name, provider_id=endpoint.provider, genai_request_timestamp=utc(now)
        )
    except LookupError:
        return None
    return float(found.total_price)
