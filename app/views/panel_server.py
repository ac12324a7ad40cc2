"""A viser server that only its own page, on this machine, can talk to.

viser by itself accepts a websocket from any site that the browser has open.
"""

import re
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


class LocalServer(viser.ViserServer):
    """Listens on loopback, at `port` or the next free one; 0 picks any."""

    def __init__(self, port: int) -> None:
        serve = websockets.asyncio.server.serve

        def guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
            def admit(connection: ServerConnection, request: Request) -> Any:
                if reason := refusal(request):
                    return connection.respond(HTTPStatus.FORBIDDEN, reason)
                return process_request(connection, request)

            options |= {"ping_interval": PING_TIME, "ping_timeout": PING_TIME, "close_timeout": 0}
            return serve(*arguments, process_request=admit, process_response=_fence, **options)

        # viser has no hook for this.
        with patch.object(websockets.asyncio.server, "serve", side_effect=guarded) as hook:
            super().__init__(LOOPBACK, port, verbose=False)
        if not hook.called:
            self.stop()
            raise InputError(f"viser {viser.__version__} cannot be closed to other sites")

    def request_share_url(self, verbose: bool = True) -> None:
        """Never: a share URL would publish the arm's controls on the internet."""
