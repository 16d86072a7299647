"""Which environment variables are exchange keys, so that they can be kept from other processes."""

import re
from collections.abc import Mapping

BASE_URL_VARIABLE = "FORVEN_EXCHANGE_URL"
_CREDENTIALS = "API_KEY|SECRET|PRIVATE_KEY|WALLET_ADDRESS|PASSWORD|UID|LOGIN|ACCOUNT_ID|TWOFA"
_KEY = re.compile(rf"(FORVEN_\w+?_)({_CREDENTIALS})")


def key_prefix(account: str) -> str:
    return f"FORVEN_{account}_".upper().replace("-", "_")


def keys_of(account: str, environment: Mapping[str, str]) -> dict[str, str]:
    found = ((_KEY.fullmatch(name), value) for name, value in environment.items())
    return {match[0]: value for match, value in found if match and match[1] == key_prefix(account)}


def without_keys(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _KEY.fullmatch(name)}
