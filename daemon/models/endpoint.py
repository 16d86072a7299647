"""Which model to talk to, and where. The environment names it, so that keys stay out of settings files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from daemon.models.errors import NoModelError
from forven_core.config.models import ModelsConfig, is_web_address
from forven_core.errors import did_you_mean

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

_PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    name: str
    base_url: str | None = field(default=None, repr=False)
    api_key: str = field(default="", repr=False)

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name}"

    def client(self, config: ModelsConfig) -> "BaseChatModel":
        # Given no address or no key, the clients would take one from variables of their own.
        options = {
            "model": self.name,
            "base_url": self.base_url or _PROVIDERS[self.provider][0],
            "api_key": self.api_key or "none",
            "max_tokens": config.max_output_tokens,
            "timeout": config.timeout_seconds,
            "max_retries": config.retries,
            "stream_usage": True,
        }
        if self.provider == "anthropic":
            from langchain_anthropic import ChatAnthropic

            return ChatAnthropic.model_validate(options)
        from langchain_openai import ChatOpenAI

        # What compatible servers have in common is chat completions, whatever their models are called.
        return ChatOpenAI.model_validate(options | ({"use_responses_api": False} if self.base_url else {}))


def configured_endpoint(environment: Mapping[str, str] = os.environ) -> Endpoint | None:
    """None when no model is named. One that is named wrongly raises NoModelError."""
    label = environment.get("FORVEN_LLM_MODEL", "").strip()
    if not label:
        return None
    provider, _, name = label.partition(":")
    if provider not in _PROVIDERS or not name or not label.isprintable():
        raise NoModelError(
            f"FORVEN_LLM_MODEL is {label[:100]!r}.{did_you_mean(provider, _PROVIDERS) if name else ''} "
            "Write openai:NAME or anthropic:NAME; for a local server, openai:NAME with FORVEN_LLM_BASE_URL."
        )
    base_url = environment.get("FORVEN_LLM_BASE_URL", "").strip() or None
    if base_url and not is_web_address(base_url):
        raise NoModelError(
            f"FORVEN_LLM_BASE_URL is {base_url[:100]!r}. Give an address such as http://127.0.0.1:8080/v1."
        )
    variable = _PROVIDERS[provider][1]
    key = environment.get(variable, "").strip()
    if not key and not base_url:
        raise NoModelError(f"{label} needs a key. Set {variable}, or FORVEN_LLM_BASE_URL for a local server.")
    return Endpoint(provider, name, base_url, key)
