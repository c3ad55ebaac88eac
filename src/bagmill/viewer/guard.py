"""Only the viewer's own page may talk to it, and that page may load nothing from elsewhere."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since an SSH tunnel may have another. Another name could be one that an attacker points at loopback.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",  # `forget` could not reach a picture in a browser's cache
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_guarded)


def _refusal(scope: Scope) -> str | None:
    headers, reads = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
    if not _LOOPBACK.fullmatch(host := headers.get("host", "")):
        return "The viewer answers only as 127.0.0.1 or localhost. From another machine, use an SSH tunnel."
    follows_link = reads and scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    is_own = headers.get("sec-fetch-site", "none") in ("same-origin", "none") or follows_link
    if not is_own or headers.get("origin", f"http://{host}") != f"http://{host}":
        return "The viewer answers only its own page."
    # Another site's form can post, but not as JSON.
    if not reads and headers.get("content-type", "").partition(";")[0] != "application/json":
        return "The viewer takes only application/json."
    return None
