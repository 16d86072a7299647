"""The strategy that a person names: by its file, its stored id or its text."""

import ast
import re
from contextlib import nullcontext
from pathlib import Path

from forven_core.config import Costs
from forven_core.errors import NotFoundError, StrategyError, did_you_mean
from forven_core.store import Store, StrategyRecord
from forven_core.strategies.archetypes import NAMES
from forven_core.strategies.language import MAX_CHARACTERS, Strategy, parse, statements
from forven_core.strategies.syntax import read_tree

_TABLES = (".csv", ".tsv", ".gz", ".parquet", ".feather", ".xlsx", ".xls")


def resolve(strategy: str | Path, store: Store | None = None) -> tuple[Strategy, StrategyRecord | None]:
    """The strategy that a file, an id or a text names, with its record if it was an id.

    Text with a line break is never taken for a file, and nor is an id that `store` holds.
    """
    name = str(strategy)
    if isinstance(strategy, str) and ("\n" in name or "=" in name) and not is_file(name):
        return parse(name), None
    if isinstance(strategy, str) and name.isalnum() and (not is_file(name) or _is_stored(name, store)):
        with nullcontext(store) if store else Store() as workspace:
            record = workspace.strategies.get(name)
        return parse(record.source), record
    if name.lower().endswith(_TABLES) and is_file(name):
        raise StrategyError(
            f"{name} is a table, and no strategy. To judge returns or equity, run `forven assess {name}`."
        )
    try:
        with Path(name).open(encoding="utf-8") as file:
            return parse(file.read(MAX_CHARACTERS + 1)), None
    except FileNotFoundError:
        raise NotFoundError(
            f"There is no strategy file {name!r}. Give a file, a stored id, or a rule such as "
            '"long_entry = close > sma(close, 200); long_exit = not long_entry".'
        ) from None
    except UnicodeDecodeError:
        raise StrategyError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except StrategyError as error:
        raise StrategyError(f"{name}{' ' if str(error).startswith('line') else ': '}{error}") from None


def resolve_for_agent(what: str | Path, store: Store) -> tuple[Strategy, StrategyRecord | None]:
    """As `resolve`, where an archetype or an agent could also have been meant."""
    try:
        return resolve(what, store)
    except NotFoundError:
        name = str(what)[:100]
        hint = did_you_mean(name, NAMES) or f" The archetypes are {', '.join(NAMES)}."
        raise NotFoundError(f"{name!r} is no archetype, agent, stored strategy or file.{hint}") from None


def without_file(strategy: str) -> str:
    """A file becomes its text. An archetype's name or an id stays as it is."""
    if strategy in NAMES or (re.fullmatch(r"[\w-]{0,200}", strategy) and not is_file(strategy)):
        return strategy
    return resolve(strategy)[0].source


def register(
    store: Store, rule: Strategy, markets: list[str], costs: Costs, known: StrategyRecord | None
) -> StrategyRecord:
    """Stores a person's rule on these markets and costs. What its version has already seen stays with it."""
    edited = known if known and known.version != rule.version else None
    origin = known.origin if known and not edited else "user"
    edited = edited or copied_from(store, rule, markets)
    return store.strategies.add(
        rule.source,
        rule.version,
        markets,
        costs,
        origin=origin,
        seen_until=None,
        parent_id=edited.id if edited else None,
    )


def copied_from(store: Store, rule: Strategy, markets: list[str]) -> StrategyRecord | None:
    """A model's rule that has seen these markets' sealed bars, and from which a new text differs only in numbers."""
    if store.strategies.has_version(rule.version):
        return None
    written = store.strategies.written_by_models(store.markets.seal(markets))
    return next((each for each in written if _form(each.source) == _form(rule.source)), None)


def _form(source: str) -> list[str]:
    """Its assignments, without their numbers, comments, layout or order."""
    lines = (ast.unparse(line) for line in statements(read_tree(source)))
    return sorted(re.sub(r"-?\b\d[\d.]*(e[-+]?\d+)?", "0", line) for line in lines)


def _is_stored(name: str, store: Store | None) -> bool:
    try:
        return store is not None and store.strategies.get(name).id == name
    except NotFoundError:
        return False


def is_file(name: str) -> bool:
    return len(name) < 256 and name.isprintable() and Path(name).is_file()
