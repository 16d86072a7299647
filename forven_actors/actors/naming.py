"""Actors' names, which stay readable and never meet those of another hive or of one that is still dying."""

import secrets
from typing import Any


def new_namespace() -> str:
    return f"forven-{secrets.token_hex(4)}"


def start_named(actor: Any, name: str, namespace: str, *arguments: Any, **options: Any) -> Any:
    return actor.options(name=name, namespace=namespace, **options).remote(*arguments)
