"""What the native module gives and raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ._native import Turn


@dataclass(frozen=True)
class Diagnostic:
    """One thing that the operator should know. Codes are stable, and messages are not."""

    severity: Literal["info", "warning", "error"]
    code: str
    message: str
    hint: str
    plugin: str | None

    def __str__(self) -> str:
        return f"{self.severity}[{self.code}]: {self.message}"


class Error(Exception):
    """Why a host could not be built, or a call failed."""

    def __init__(self, message: str, code: str, hint: str, causes: tuple[Diagnostic, ...]) -> None:
        # With all of them in `args`, it can be pickled, as a pool of processes does.
        super().__init__(message, code, hint, causes)
        self.message, self.code, self.hint, self.causes = message, code, hint, causes

    def __str__(self) -> str:
        lines = [f"{self.message} [{self.code}]", *self.causes, f"hint: {self.hint}"]
        return "\n".join(map(str, lines))


@dataclass(frozen=True)
class Applied:
    """A request with the overlay in it."""

    body: bytes
    headers: dict[str, str]
    """Headers that the body needs, each to be set in the place of any of its name."""
    plugins: list[str]
    """The plugins that applied, as `name@version`."""
    changed: list[str]
    """The caller's fields that request rules changed, then the repairs to its history."""
    client: str
    """The name of the client profile that was used."""
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Rendered:
    """A system prompt. `body` is all of it, in the format that was asked for."""

    body: str
    stable: str
    dynamic: str
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True, repr=False)
class Prepared:
    """What to send in the place of a request. With no `body`, its own goes."""

    headers: list[tuple[str, str]]
    body: bytes | None
    warnings: tuple[Diagnostic, ...]
    turn: Turn
    fallback: Prepared | None
    """What to send once if the reply is a 400."""


@dataclass(frozen=True)
class Refusal:
    """The reply to a request that must not be sent."""

    status: int
    headers: list[tuple[str, str]]
    body: str
