"""An edge's HTTP interface, and starting it for some tasks."""

import logging
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from flask import Flask, Response, request

from fedsense.api import PREFIX, SUBMISSION_HEADER
from fedsense.errors import BadInputError, NotFoundError, UnreachableError
from fedsense.files import read_or_create
from fedsense.threads import expect_many_threads
from fedsense.topologies.edges.messages import Delivery, EdgeInfo
from fedsense.wire.messages import Submission
from fedsense.wire.records import Record
from fedsense_client import Link, Platform
from fedsense_node.edge.keys import edge_key
from fedsense_node.edge.originals import Originals
from fedsense_node.edge.service import EdgeService
from fedsense_node.edge.uplink import Uplink
from fedsense_node.json_errors import json_app
from fedsense_participant.http_server import serve
from fedsense_participant.offer import ledger_of, read_offer

log = logging.getLogger(__name__)

_PORT = "port"


@dataclass(frozen=True)
class ListenSettings:
    host: str = "127.0.0.1"
    port: int = 0
    # How others reach it, if not at the host and port, with the `#pin=` of its own certificate.
    url: str | None = None
    tls: ssl.SSLContext | None = None


@contextmanager
def run_edge(
    link: Link, tasks: Sequence[int], folder: Path, listening: ListenSettings
) -> Iterator[list[EdgeService]]:
    """The edge whose key and originals are in `folder` serves these tasks during the block."""
    expect_many_threads()
    key, services = edge_key(folder), dict[int, EdgeService]()
    port = listening.port or _first_port(folder / _PORT, listening.host)
    with serve(_app(services), listening.host, port, listening.tls) as port:
        if listening.url is None:
            read_or_create(folder / _PORT, lambda: str(port).encode())
        base, separator, pin = (listening.url or f"http://127.0.0.1:{port}").partition("#")
        try:
            for task in tasks:
                platform = Platform(link)
                offer = read_offer(platform, task)
                uplink = Uplink(platform, task, key.signer, f"{base}/tasks/{task}{separator}{pin}")
                kept = Originals(folder / offer.domain.contract / str(task))
                services[task] = EdgeService(
                    offer, key.task_key(ledger_of(platform), task), uplink, kept
                )
                services[task].start()
            yield list(services.values())
        finally:
            for service in services.values():
                service.stop()


def _first_port(file: Path, host: str) -> int:
    """Reports say where the edge is, and audits look for its originals there. 0 is any port."""
    port = int(file.read_bytes()) if file.exists() else 0
    try:
        socket.create_server((host, port)).close()
    except OSError:
        log.warning("port %d is taken, so audits of earlier rounds may not find this edge", port)
        return 0
    return port


def _app(services: dict[int, EdgeService]) -> Flask:
    app = json_app("edge")

    def service(task: int) -> EdgeService:
        if task not in services:
            raise NotFoundError(f"this edge does not serve task {task}")
        return services[task]

    @app.get(f"/tasks/<int:task>{PREFIX}/edge")
    def greet(task: int) -> Response:
        if service(task).ended.is_set():
            raise UnreachableError("this edge takes no more updates")
        uplink = service(task).uplink
        return _json(EdgeInfo(address=uplink.signer.address, url=uplink.url))

    @app.get("/tasks/<int:task>/ipfs/<cid>")
    def content(task: int, cid: str) -> Response:
        return Response(service(task).content(cid), mimetype="application/octet-stream")

    @app.post(f"/tasks/<int:task>{PREFIX}/updates")
    def submit(task: int) -> Response:
        header = request.headers.get(SUBMISSION_HEADER, "")
        submission = Submission.parse(header.encode(), f"the {SUBMISSION_HEADER} header")
        expected = request.max_content_length = service(task).offer.methods.uploads.upload_bytes
        if request.content_length != expected:
            raise BadInputError(f"this task's updates are {expected:,} bytes")
        began_at, sealed = monotonic(), request.get_data()
        service(task).receive(submission, sealed, monotonic() - began_at)
        return receipt(task, submission.round, submission.author)

    @app.get(f"/tasks/<int:task>{PREFIX}/rounds/<int:number>/receipts/<address>")
    def receipt(task: int, number: int, address: str) -> Response:
        return _json(Delivery(receipt=service(task).receipt(number, address)))

    return app


def _json(answer: Record) -> Response:
    return Response(answer.to_bytes(), mimetype="application/json")
