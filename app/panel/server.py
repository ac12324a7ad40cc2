"""A viser server that only its own page, on this machine, can talk to.

viser by itself accepts a websocket from any site that the browser has open.
"""

import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from ...controller.errors import InputError

LOOPBACK = "127.0.0.1"
# Any port, since an SSH tunnel may use another. Any other name may be a site's own, rebound.
LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?")
PING_TIME = 2.0  # A page that vanishes without closing is noticed within twice this [s].
CONTROLS_PATH = "/controls"

Handler = Callable[[ServerConnection], Awaitable[None]]


def refusal(request: Request) -> str | None:
    """Why `request` may not be served, if it may not."""
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    if len(hosts) != 1 or not LOCAL_HOST.fullmatch(hosts[0]):
        return "Open the panel as localhost, through an SSH tunnel if need be."
    if (origins or "Upgrade" in request.headers) and origins != [f"http://{hosts[0]}"]:
        return "Only the panel's own page may connect."
    # viser's query parameters can point the page at another server, which may send it scripts.
    if "?" in request.path:
        return "Open the panel's address with nothing after it."
    return None


def _fence(_: ServerConnection, request: Request, response: Response) -> None:
    """Keep the page out of other sites' frames and windows, where clicks could be stolen."""
    response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    response.headers["Cross-Origin-Opener-Policy"] = "same-origin"


def _extend_page(response: Response, html: str) -> None:
    """Add `html` to the end of the body of the page in `response`."""
    before, end, after = response.body.rpartition(b"</body>")
    response.body = b"".join([before, html.encode(), end, after])
    del response.headers["Content-Length"]
    response.headers["Content-Length"] = str(len(response.body))


class LocalServer(viser.ViserServer):
    """Listens on loopback, at `port` or the next free one; 0 picks any.

    The page gains the HTML in `controls`, whose websocket goes to `serve_controls` once it is set.
    """

    def __init__(self, port: int, controls: str) -> None:
        self.serve_controls: Handler | None = None
        serve = websockets.asyncio.server.serve

        def guarded(handler: Handler, *address: Any, process_request: Any, **options: Any) -> Any:
            def admit(connection: ServerConnection, request: Request) -> Any:
                if reason := refusal(request):
                    return connection.respond(HTTPStatus.FORBIDDEN, reason)
                if "Accept-Encoding" in request.headers:
                    del request.headers["Accept-Encoding"]  # A compressed page cannot be extended.
                response = process_request(connection, request)
                if response and response.headers.get("Content-Type", "").startswith("text/html"):
                    _extend_page(response, controls)
                return response

            async def route(connection: ServerConnection) -> None:
                assert connection.request is not None
                if connection.request.path != CONTROLS_PATH:
                    await handler(connection)
                elif self.serve_controls is not None:
                    await self.serve_controls(connection)

            options |= {"ping_interval": PING_TIME, "ping_timeout": PING_TIME, "close_timeout": 0}
            return serve(route, *address, process_request=admit, process_response=_fence, **options)

        # viser has no hook for this.
        with patch.object(websockets.asyncio.server, "serve", side_effect=guarded) as hook:
            super().__init__(LOOPBACK, port, verbose=False)
        if not hook.called:
            self.stop()
            raise InputError(f"viser {viser.__version__} cannot be closed to other sites")

    def request_share_url(self, verbose: bool = True) -> None:
        """Never: a share URL would publish the arm's controls on the internet."""
