"""Adds sandboxed provider overlays to an agent's requests, inside the agent's own process."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._values import Applied, Diagnostic, Error, Prepared, Refusal, Rendered

if TYPE_CHECKING:
    import httpx2

__all__ = ["Applied", "Diagnostic", "Error", "Host", "Rendered"]

_Path = str | os.PathLike[str]
_COMMAND = os.path.join(os.path.dirname(os.path.abspath(__file__)), "prompt-host")
_LOG = logging.getLogger(__name__)
_HINT = "`help(prompt_host.Host)` has the type of each argument"

os.register_at_fork(
    before=_native.before_fork,
    after_in_parent=_native.after_fork_in_parent,
    after_in_child=_native.after_fork_in_child,
)


class Host:
    """The plugins and the configuration, which are read again when their files change.

    `plugins` names directories, and `config` a host.toml. Each option wins over that file, and
    means what the command's flag does. Any thread may use a host, and so may a forked child.
    """

    def __init__(
        self,
        plugins: Sequence[_Path] | None = None,
        config: _Path | None = None,
        append_only: bool | None = None,
        *,
        provider: str | None = None,
        placement: Literal["system", "tail"] | None = None,
        enable: Sequence[str] = (),
        disable: Sequence[str] = (),
        settings: Mapping[str, Mapping[str, str]] | None = None,
        personality: Literal["on", "off"] | None = None,
        strict: bool = False,
        workspace: _Path | None = None,
        openclaw_config: _Path | None = None,
        cache_dir: _Path | None = None,
        isolated: bool = False,
    ) -> None:
        options = {
            "plugins": plugins,
            "config": config,
            "append-only": append_only,
            "provider": provider,
            "placement": placement,
            "enable": enable,
            "disable": disable,
            "settings": settings,
            "personality": personality,
            "strict": strict,
            "workspace": workspace,
            "openclaw-config": openclaw_config,
            "cache-dir": cache_dir,
            "isolated": isolated,
            "compiler": _COMMAND,
        }
        self._host = _native.Host(_json_of(options, "invalid-option"))

    def apply(
        self,
        body: bytes | bytearray | memoryview | str,
        api: str,
        *,
        provider: str | None = None,
        client: str | None = None,
        model: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Applied:
        """Adds the overlay to the JSON of a request to `api`, such as `openai-chat`.

        `headers` are the request's own, and `model` is for a body that names none.
        """
        # The library then reports half of a surrogate pair as it does any other invalid UTF-8.
        data = body.encode(errors="surrogatepass") if isinstance(body, str) else body
        if not isinstance(data, bytes | bytearray | memoryview):
            raise Error("the body is not text or bytes", "invalid-body", "use json.dumps", ())
        _expect(str, api=api)
        _expect(str | None, provider=provider, client=client, model=model)
        _expect(Mapping | None, headers=headers)
        pairs = list((headers or {}).items())
        for name, value in pairs:
            if not (isinstance(name, str) and isinstance(value, str)):
                raise Error(f"`headers` must hold only str: {name!r}", "invalid-option", _HINT, ())
        return self._host.apply(bytes(data), api, pairs, (provider, client, model))

    def render(self, request: Mapping[str, Any] | str) -> Rendered:
        """Renders a system prompt, for a request such as `{"model": "gpt-5.4"}`."""
        _expect(Mapping | str, "invalid-request", request=request)
        text = request if isinstance(request, str) else _json_of(request, "invalid-request")
        return self._host.render(text)

    def http_client(
        self, *, provider: str | None = None, client: str | None = None, **options: Any
    ) -> httpx2.Client:
        """An HTTP client that adds the overlay to each model call. `options` are httpx2's."""
        from ._http import Client

        _expect(str | None, provider=provider, client=client)
        return Client(self, provider, client, options)

    def async_http_client(
        self, *, provider: str | None = None, client: str | None = None, **options: Any
    ) -> httpx2.AsyncClient:
        """As `http_client`. Plugins are compiled and run outside the event loop."""
        from ._http import AsyncClient

        _expect(str | None, provider=provider, client=client)
        return AsyncClient(self, provider, client, options)

    def _prepare(self, request: _native.Request, body: bytes) -> Prepared | Refusal:
        outcome = self._host.prepare(request, body)
        if isinstance(outcome, Prepared):
            for warning in outcome.warnings:
                _LOG.warning("%s (%s)", warning, warning.hint)
        return outcome


def _expect(kind: Any, code: str = "invalid-option", /, **arguments: object) -> None:
    """The native module's own errors would not name the argument."""
    for name, value in arguments.items():
        if not isinstance(value, kind):
            wanted, found = getattr(kind, "__name__", kind), type(value).__name__
            raise Error(f"`{name}` must be {wanted}, not {found}", code, _HINT, ())


def _json_of(fields: Mapping[str, object], code: str) -> str:
    members = []
    for name, value in fields.items():
        try:
            members.append(json.dumps({name: value}, default=_plain, allow_nan=False)[1:-1])
        except (TypeError, ValueError) as error:
            raise Error(f"`{name}` cannot be read: {error}", code, _HINT, ()) from None
    return "{" + ",".join(members) + "}"


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
