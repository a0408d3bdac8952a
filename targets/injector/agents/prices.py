"""What a reply cost. The list prices are those that the `genai-prices` package bundles, so nothing is downloaded."""

import importlib
import threading
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from drillyard.spec.spending import Price
from drillyard.targets.injector.agents.providers.base import Usage

_MILLION = 1e6


@cache
def load_early() -> None:
    """The list takes a moment to load, which would hold up every link if it came with the first reply."""
    threading.Thread(target=importlib.import_module, args=("genai_prices.data",), daemon=True).start()


def own_price(usage: Usage, model: str, prices: Mapping[str, Price]) -> float | None:
    price = prices.get(model) or next((it for name, it in prices.items() if fnmatchcase(model, name)), None)
    if price is None:
        return None
    saving = 0.0 if price.cached_input is None else (price.input - price.cached_input) * usage.cache_read
    return (price.input * usage.input - saving + price.output * usage.output) / _MILLION


def list_price(usage: Usage, model: str, url: str) -> float | None:
    """That of the provider at `url`. For any other host, such as a gateway, that of the model's maker."""
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read or None,
        cache_write_tokens=usage.cache_write or None,
    )
    for provider in url, None:
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(counts, model, provider_api_url=provider).total_price)
    return None
