"""The model that the environment names, or else the saved one. Its client library is loaded only if there is one."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from daemon.models.endpoint import configured_endpoint
from daemon.models.saved import model_variables
from forven_core.config.models import ModelsConfig
from forven_core.store import Store

if TYPE_CHECKING:
    from daemon.models.language_model import LanguageModel


def configured_model(
    store: Store, config: ModelsConfig, environment: Mapping[str, str] = os.environ
) -> "LanguageModel | None":
    """Nothing is contacted until a reply is asked for."""
    if (endpoint := configured_endpoint(model_variables(store.home, environment))) is None:
        return None
    from daemon.models.language_model import LanguageModel

    return LanguageModel(endpoint, store, config)
