"""Settings of language models, and of the deep-dive chat. The model itself is named in the environment."""

from urllib.parse import urlsplit

from pydantic import Field

from forven_core.model import Model

MAX_CAP_USD = 1_000_000


def is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return (
            text.isprintable()
            and parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
        )
    except ValueError:
        return False


class TokenPrice(Model):
    """In US dollars for a million tokens."""

    input_usd: float = Field(ge=0, le=100_000)
    output_usd: float = Field(ge=0, le=100_000)


class ModelsConfig(Model):
    prices: dict[str, TokenPrice] = Field(default_factory=dict, description="By provider:name.")
    unknown_price: TokenPrice = Field(
        default_factory=lambda: TokenPrice(input_usd=15, output_usd=75),
        description="Charged for a model whose price is not known.",
    )
    agent_daily_cost_cap_usd: float = Field(
        0, ge=0, le=MAX_CAP_USD, description="For background work in a UTC day; 0 is no cap."
    )
    max_output_tokens: int = Field(8192, ge=16, le=128_000, description="For one reply.")
    timeout_seconds: float = Field(120, gt=0, le=3600, description="The longest silence from the server.")
    retries: int = Field(3, ge=0, le=10, description="After a rate limit or a failure to connect.")


class DeepdiveConfig(Model):
    cost_cap_usd: float = Field(
        5, ge=0, le=MAX_CAP_USD, description="For a thread, until a cap is set in the workspace."
    )
    daily_cost_cap_usd: float = Field(
        50, ge=0, le=MAX_CAP_USD, description="For all threads in a UTC day, unless a thread's cap is higher."
    )
    history_characters: int = Field(
        60_000, ge=0, le=2_000_000, description="How much of a thread's earlier turns the model is shown."
    )
