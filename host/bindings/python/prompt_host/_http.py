"""Clients of httpx2, which OpenAI's and Anthropic's libraries use.

They are clients and not transports, since a client with a transport of its own takes no proxy from
the environment.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import anyio.to_thread
import httpx2

from . import _native
from ._values import Prepared, Refusal

if TYPE_CHECKING:
    from . import Host

# As those libraries set their own clients up. They put their timeout in the place of httpx2's.
DEFAULTS: dict[str, Any] = {
    "follow_redirects": True,
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
}
# It turns any bytes into text, and back into the same bytes.
HEADER_ENCODING = "latin-1"
REFUSED = 400


class Client(httpx2.Client):
    def __init__(
        self, host: Host, provider: str | None, client: str | None, options: dict[str, Any]
    ) -> None:
        super().__init__(**(DEFAULTS | options))
        self._prompt_host, self._names = host, (provider, client)

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        head = head_of(request, self._names)
        outcome = self._prompt_host._prepare(head, request.read() if head.needs_body() else b"")
        if isinstance(outcome, Refusal):
            return refused(request, outcome)
        first = super().send(edited(request, outcome), **options)
        if first.status_code == REFUSED and outcome.fallback:
            first.read()
            second = super().send(edited(request, outcome.fallback), **options)
            if second.status_code != REFUSED:
                return recorded(second, outcome.fallback)
            second.close()
        return recorded(first, outcome)


class AsyncClient(httpx2.AsyncClient):
    def __init__(
        self, host: Host, provider: str | None, client: str | None, options: dict[str, Any]
    ) -> None:
        super().__init__(**(DEFAULTS | options))
        self._prompt_host, self._names = host, (provider, client)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        head = head_of(request, self._names)
        body = await request.aread() if head.needs_body() else b""
        outcome = await anyio.to_thread.run_sync(
            self._prompt_host._prepare, head, body, abandon_on_cancel=True
        )
        if isinstance(outcome, Refusal):
            return refused(request, outcome)
        first = await super().send(edited(request, outcome), **options)
        if first.status_code == REFUSED and outcome.fallback:
            await first.aread()
            second = await super().send(edited(request, outcome.fallback), **options)
            if second.status_code != REFUSED:
                return recorded(second, outcome.fallback)
            await second.aclose()
        return recorded(first, outcome)


def head_of(request: httpx2.Request, names: tuple[str | None, str | None]) -> _native.Request:
    raw = request.headers.raw
    headers = [(name.decode(HEADER_ENCODING), value.decode(HEADER_ENCODING)) for name, value in raw]
    return _native.Request(request.method, str(request.url), headers, *names)


def edited(request: httpx2.Request, prepared: Prepared) -> httpx2.Request:
    """A copy, since the caller may send its own request again."""
    if prepared.body is None and len(prepared.headers) == len(request.headers.raw):
        return request
    return httpx2.Request(
        request.method,
        request.url,
        headers=httpx2.Headers(prepared.headers, HEADER_ENCODING),
        content=prepared.body,
        stream=request.stream if prepared.body is None else None,
        extensions=request.extensions,
    )


def recorded(response: httpx2.Response, prepared: Prepared) -> httpx2.Response:
    if response.is_success:
        prepared.turn.record()
    return response


def refused(request: httpx2.Request, refusal: Refusal) -> httpx2.Response:
    return httpx2.Response(
        refusal.status, headers=refusal.headers, content=refusal.body, request=request
    )
