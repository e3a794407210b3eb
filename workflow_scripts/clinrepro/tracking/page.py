"""MLflow's page, for its owner alone.

On a login node every user can reach 127.0.0.1, and the server writes and reads files as its owner. Linux
knows who made each local connection, and one that comes through `ssh -L` is made by the user who logged in.
"""

import os
import socket
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

App = Callable[[Any, Any, Any], Awaitable[None]]
ESTABLISHED = "01"


def _as_listed(host: str, port: int) -> str:
    return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"


def is_owners(client: tuple[str, int], server: tuple[str, int]) -> bool:
    wanted = [_as_listed(*client), _as_listed(*server), ESTABLISHED]
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1:4] == wanted and int(row[7]) == os.getuid() for row in rows)


def create_app() -> App:
    from mlflow.server.fastapi_app import app
    from starlette.responses import PlainTextResponse

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or is_owners(scope["client"], scope["server"]):
            await app(scope, receive, send)
        else:
            refusal = "Another user started this page. For your own, give `clinrepro ui` another --port."
            await PlainTextResponse(refusal, 403)(scope, receive, send)

    return guarded
