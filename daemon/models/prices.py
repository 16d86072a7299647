"""What tokens cost. Cached input is charged in full, so a figure errs on the high side."""

from daemon.models.endpoint import Endpoint
from forven_core.clock import utc
from forven_core.config.models import ModelsConfig


def cost_usd(
    endpoint: Endpoint, config: ModelsConfig, input_tokens: int, output_tokens: int, now: float
) -> float:
    """At the configured price, else the provider's listed one, else `unknown_price`."""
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
