"""Serves a small web app on a thread: the participant's app, an edge or a peer."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socket import AF_INET, AF_INET6, create_server
from ssl import SSLContext
from wsgiref.types import WSGIApplication

from werkzeug.serving import WSGIRequestHandler, make_server

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS


@contextmanager
def serve(
    app: WSGIApplication, host: str, port: int, tls: SSLContext | None = None
) -> Iterator[int]:
    """The app answers during the block, on the port that it yields. Port 0 is any free one."""
    try:
        family = AF_INET6 if ":" in host else AF_INET
        bound = create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BadInputError(f"cannot listen on {host}, port {port}: {why}") from None
    with bound:
        port = bound.getsockname()[1]
        server = make_server(
            host, port, app, threaded=True, request_handler=_Handler, fd=bound.fileno()
        )
        if tls is not None:
            # The handshake is left to each connection's thread, so a slow one holds up no other.
            server.socket = tls.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
            server.ssl_context = tls
        thread = threading.Thread(target=server.serve_forever, name="http", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.shutdown()
            thread.join()  # It closes the socket as it ends, which frees the port.


class _Handler(WSGIRequestHandler):
    timeout = LIMITS.stall_seconds

    def log(self, *entry: object) -> None:
        """A request's address may hold a token, so none is logged."""
