"""The deep-dive, as the command line and the HTTP API use it."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from daemon.models.configured import configured_model
from daemon.models.endpoint import NoModelError, OverBudgetError
from forven_core.config import HiveConfig
from forven_core.config.models import MAX_CAP_USD
from forven_core.errors import ConfigError, ForvenError
from forven_core.store import Store
from forven_core.store.edits import Edits
from forven_core.store.spend import Spend
from forven_core.store.threads import Thread, Threads

if TYPE_CHECKING:
    from daemon.deepdive.turn import Turn
    from daemon.models.language_model import LanguageModel

MAX_MESSAGE_CHARACTERS = 20_000
_CAP = "deepdive.cost_cap_usd"


class Deepdive:
    """Safe to share between threads. Only `send` needs a model, or loads the libraries for one."""

    def __init__(self, store: Store, config: HiveConfig, environment: Mapping[str, str] = os.environ) -> None:
        self._store, self._config, self.environment = store, config, environment
        self.threads = Threads(store)
        self.edits = Edits(store, self.threads)

    def under(self, config: HiveConfig) -> "Deepdive":
        """With these settings, and the model that is configured now."""
        return Deepdive(self._store, config, self.environment)

    @cached_property
    def model(self) -> "LanguageModel":
        """Raises NoModelError if there is none."""
        model = configured_model(self._store, self._config.models, self.environment)
        if model is None:
            raise NoModelError(
                "Chat needs a language model, and none is set. Set FORVEN_LLM_MODEL to openai:NAME or "
                "anthropic:NAME, and FORVEN_LLM_BASE_URL for a local server."
            )
        return model

    def cost_cap(self) -> float:
        """In US dollars, for each thread."""
        return float(self._store.control.get(_CAP, self._config.deepdive.cost_cap_usd))

    def set_cost_cap(self, cap_usd: float) -> float:
        """It holds from every thread's next round. Zero stops them all."""
        if not 0 <= cap_usd <= MAX_CAP_USD:
            raise ConfigError(f"The cost cap is {cap_usd}. Give US dollars, from 0 to {MAX_CAP_USD:,}.")
        self._store.control.set(_CAP, cap_usd)
        return self.cost_cap()

    def send(self, thread_id: str, text: str, by_reader: bool = False) -> "Turn":
        """Stores the message and starts a turn. Unless a reader sent it, the thread becomes the operator's.

        Or else it stores nothing, and raises the first that applies of NotFoundError, ArchivedError,
        OverBudgetError, NoModelError, a plain ForvenError for unfit text, and BusyError.
        """
        self._ready(thread_id)
        model = self.model
        _check_text(text)
        from daemon.deepdive.tools import deepdive_tools
        from daemon.deepdive.turn import Turn, prompt
        from daemon.models.tool_loop import tool_loop

        tools = deepdive_tools(self._store, self.edits, thread_id, self._config.research.hindsight_until)
        lock = self.threads.hold(thread_id)
        try:
            with self._store.database.transaction():
                thread = self._ready(thread_id)
                if not by_reader:
                    self.threads.take_over(thread_id)
                message_id = self.threads.add_message(thread_id, "user", text)
                backwards = self.threads.backwards(thread_id)
                messages = prompt(self._store, thread, backwards, self._config.deepdive.history_characters)
            steps = tool_loop(
                model, messages, tools, thread.account, check_budget=lambda: self._ready(thread_id)
            )
            return Turn(self.threads, thread, message_id, steps, lock.release)
        except BaseException:
            lock.release()
            raise

    def _ready(self, thread_id: str) -> Thread:
        thread, cap = self.threads.writable(thread_id), self.cost_cap()
        if thread.cost_usd >= cap:
            raise OverBudgetError(
                f"Thread {thread.id} has cost ${thread.cost_usd:,.4f}, and the cap is ${cap:,.4f}. "
                f"Raise it with `forven chat {thread.strategy_id} --cap USD`, or archive the thread."
            )
        # Anyone who may chat may also open threads, so their own cap alone bounds nothing.
        daily_cap = max(self._config.deepdive.daily_cost_cap_usd, cap)
        if (spent := Spend(self._store).today(chats=True)) >= daily_cap:
            raise OverBudgetError(
                f"Chats have cost ${spent:,.2f} today, and the cap is ${daily_cap:,.2f}. "
                "Wait until midnight UTC, or raise deepdive.daily_cost_cap_usd."
            )
        return thread


def _check_text(text: str) -> None:
    if not text.strip():
        raise ForvenError("The message is empty. Write a question or a request.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise ForvenError(
            f"The message has {len(text):,} characters. Shorten it to {MAX_MESSAGE_CHARACTERS:,}."
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ForvenError(
            f"The message is not valid text at character {error.start + 1}. Send UTF-8."
        ) from None
