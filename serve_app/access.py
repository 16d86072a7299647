"""Who may do what, for the API and the console alike. Whatever is not named here as open needs a key."""

import hashlib
import hmac
import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from starlette.requests import HTTPConnection

from forven_actors.operations.operation import Level
from forven_core.addresses import is_loopback
from forven_core.clock import DAY_SECONDS, Clock
from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.store.database import explained

API_KEY, OPERATOR_KEY = "FORVEN_API_KEY", "FORVEN_OPERATOR_KEY"
API_HEADER, OPERATOR_HEADER = "x-api-key", "x-operator-key"
KEYS_FILE = "api.keys"  # in the workspace, as lines of HTTP headers, which `curl -H @FILE` sends
COOKIE = "forven_session"
SIGN_IN_PAGE = "/sign-in"
SESSION_SECONDS = DAY_SECONDS
LINK_SECONDS = 3600
READING = ("GET", "HEAD")

_MAX_SESSIONS = 1000
_VARIABLES = {API_HEADER: API_KEY, OPERATOR_HEADER: OPERATOR_KEY}
_OPEN_PAGES = ("/api/health", "/docs", "/openapi.json", "/favicon.ico", SIGN_IN_PAGE)
_OPEN_FOLDERS = ("/static/", "/docs/")
_BOTH_KEYS = f"Set both {API_KEY} and {OPERATOR_KEY} to serve other machines."


class UnauthorizedError(ForvenError):
    """A key is missing or wrong."""


class ForbiddenError(ForvenError):
    """The request comes from a machine or a page that is not served."""


def needed(method: str, path: str) -> Level:
    """Reading, chat, backtests and assessments take the API key. Every other change takes the operator's too."""
    if path == "/api/session":
        return Level.OPEN
    if method in READING:
        return Level.OPEN if path in _OPEN_PAGES or path.startswith(_OPEN_FOLDERS) else Level.USER
    stores_nothing = path in (
        "/api/backtests",
        "/api/backtests/sweep",
        "/api/backtests/compare",
        "/api/assessments",
        "/assess",
    )
    return Level.USER if path.startswith("/api/deepdive/threads") or stores_nothing else Level.OPERATOR


def check_binding(address: str, environment: Mapping[str, str] = os.environ) -> None:
    """Refuses to listen beyond this machine unless a person has set both keys."""
    if not (is_loopback(address) or len(chosen_keys(environment)) == len(_VARIABLES)):
        raise ForvenError(f"The address {address[:100]!r} is not loopback. {_BOTH_KEYS}")


def chosen_keys(environment: Mapping[str, str]) -> dict[str, str]:
    """Those that a person has set, by header."""
    found = {header: environment.get(name, "").strip() for header, name in _VARIABLES.items()}
    return {header: key for header, key in found.items() if key}


def generated_keys(home: Path | None = None) -> dict[str, str]:
    """Those that the workspace's server made for itself, as headers for a script to send."""
    with Store(home) as store, explained(store.home):
        path = store.home / KEYS_FILE
        text = path.read_text(errors="replace") if path.exists() else ""
    return dict(re.findall(rf"^({'|'.join(_VARIABLES)}): *([!-~]+)\s*$", text, re.MULTILINE))


def sign_in_link(url: str, generated: Mapping[str, str], now: float) -> str | None:
    """It holds a signature that expires and no key, since terminals and browsers keep what they are shown."""
    if not (key := generated.get(OPERATOR_HEADER) or generated.get(API_HEADER)):
        return None
    return f"{url}{SIGN_IN_PAGE}?token={_link_token(key, str(int(now) + LINK_SECONDS))}"


@dataclass(frozen=True)
class Keys:
    """`generated` holds, by header, those of the two that no person has set."""

    api: str = field(repr=False)
    operator: str = field(repr=False)
    generated: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, environment: Mapping[str, str], home: Path) -> "Keys":
        """A key that is not set is generated once, and kept in the workspace."""
        chosen, kept = chosen_keys(environment), generated_keys(home)
        generated = {
            each: kept.get(each) or secrets.token_hex(32) for each in _VARIABLES if each not in chosen
        }
        if generated != kept:
            with explained(home):
                descriptor, draft = tempfile.mkstemp(
                    prefix=KEYS_FILE, dir=home
                )  # which only its owner can read
                with os.fdopen(descriptor, "w") as file:
                    file.writelines(f"{header}: {key}\n" for header, key in generated.items())
                Path(draft).replace(home / KEYS_FILE)
        both = chosen | generated
        return cls(both[API_HEADER], both[OPERATOR_HEADER], generated)

    def level(self, api: bytes, operator: bytes) -> Level:
        user, operates = _matches(api, self.api), _matches(operator, self.operator)
        return Level.OPEN if not user else Level.OPERATOR if operates else Level.USER


class Access:
    """Sign-ins are held in memory, so a restart ends them. For use from the event loop only."""

    def __init__(self, keys: Keys, clock: Clock) -> None:
        self.keys, self._clock = keys, clock
        self._sessions: dict[bytes, tuple[Level, float]] = {}

    def admit(self, request: HTTPConnection, method: str, path: str) -> Level:
        """The caller's level, if that is enough for this request."""
        headers = request.headers
        if self.keys.generated:
            _require_local(request)
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != headers.get("host", "?").lower():
            raise ForbiddenError(f"The Origin {origin[:100]!r} is another site. Use this server's own pages.")

        api, operator = (headers.get(name, "").encode("latin-1") for name in (API_HEADER, OPERATOR_HEADER))
        level, wanted = self.keys.level(api, operator), needed(method, path)
        if api and level is Level.OPEN:
            require(level, Level.USER)
        if (signed_in := self._signed_in(request.cookies.get(COOKIE, ""))) > level:
            if method not in READING and origin is None:
                raise ForbiddenError(
                    "A change made with a cookie has no Origin header. Send it, or the keys."
                )
            level = signed_in
        require(level, wanted)
        return level

    def sign_in(self, api_key: str, operator_key: str) -> tuple[str, Level]:
        """A token for the cookie. Without the operator key, it allows what the API key does."""
        level = self.keys.level(api_key.strip().encode(), operator_key.strip().encode())
        if level < (Level.OPERATOR if operator_key else Level.USER):
            raise UnauthorizedError(f"The {'operator' if level else 'API'} key is wrong. Type it again.")
        return self._begin_session(level), level

    def follow_link(self, token: str) -> str | None:
        """A token for the cookie, at the level of the key that signed the link. None if it is wrong or old."""
        until = token.partition(".")[0]
        for header, key in self.keys.generated.items():
            if _matches(token.encode(), _link_token(key, until)) and self._clock.now() < int(until):
                return self._begin_session(Level.OPERATOR if header == OPERATOR_HEADER else Level.USER)
        return None

    def sign_out(self, token: str) -> None:
        self._sessions.pop(_digest(token.encode()), None)

    def _begin_session(self, level: Level) -> str:
        if len(self._sessions) >= _MAX_SESSIONS:
            # Holders of the API key alone must not be able to sign an operator out.
            del self._sessions[min(self._sessions, key=self._sessions.__getitem__)]
        token = secrets.token_urlsafe(32)
        self._sessions[_digest(token.encode())] = level, self._clock.now() + SESSION_SECONDS
        return token

    def _signed_in(self, token: str) -> Level:
        level, until = self._sessions.get(_digest(token.encode()), (Level.OPEN, 0))
        return level if self._clock.now() < until else Level.OPEN


def require(level: Level, wanted: Level) -> None:
    if level < wanted:
        name, header = (OPERATOR_KEY, OPERATOR_HEADER) if level else (API_KEY, API_HEADER)
        raise UnauthorizedError(
            f"{header} is missing or wrong. Send the value of {name}, or if that is not set, "
            f"the one in the workspace's {KEYS_FILE}. Or sign in with it."
        )


def _require_local(request: HTTPConnection) -> None:
    # A proxy on this machine connects from loopback, whoever it speaks for.
    forwarded = ",".join(request.headers.getlist("x-forwarded-for")).replace(",", " ").split()
    if not all(map(is_loopback, [request.client.host if request.client else "", *forwarded])):
        raise ForbiddenError(f"Only this machine is served. {_BOTH_KEYS}")
    host = request.headers.get("host", "")
    if not is_loopback(re.sub(r":[0-9]+$", "", host)):
        raise ForbiddenError(f"The Host {host[:100]!r} is not loopback. {_BOTH_KEYS}")


def _matches(given: bytes, key: str) -> bool:
    """Digests are compared, so that the time taken tells nothing of the key, not even its length."""
    return hmac.compare_digest(_digest(given), _digest(os.fsencode(key)))


def _link_token(key: str, until: str) -> str:
    return f"{until}.{hmac.new(key.encode(), until.encode(), hashlib.sha256).hexdigest()[:32]}"


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
