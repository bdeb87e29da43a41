"""`/healthz`, `/readyz` and `/metrics`. No label or log field holds what a request sent."""

import hmac
import logging
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPMethod, HTTPStatus
from time import perf_counter, time
from typing import Any

from flask import Blueprint, Flask, Response, g, jsonify, request
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fedsense.api import TaskStatus
from fedsense.errors import FedsenseError
from fedsense.rules.verdicts import Reason
from fedsense.wire.amounts import TOKEN
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Phase, Round, StoredObject, Task
from fedsense_platform.health import STORES, UNSETTLED, Health
from fedsense_platform.tasks.challenges import OpenChallenge, WatcherStatus

log = logging.getLogger(__name__)

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2, 10, 30)


def monitor(app: Flask, backend: Backend) -> None:
    routes, health = Blueprint("monitoring", __name__), Health(backend)
    registry = CollectorRegistry()
    registry.register(_Platform(backend, health))
    ProcessCollector(registry=registry)
    _measure_requests(app, registry)
    expected = f"Bearer {backend.settings.metrics_token()}".encode()

    @routes.get("/healthz")
    def alive() -> Response:
        return Response("ok\n", mimetype="text/plain")

    @routes.get("/readyz")
    def ready() -> tuple[Response, int]:
        checks = health.now()
        is_ready = all(checks[name] for name in STORES)
        status = HTTPStatus.OK if is_ready else HTTPStatus.SERVICE_UNAVAILABLE
        return jsonify(ready=is_ready, checks=checks), status

    @routes.get("/metrics")
    def metrics() -> Response:
        if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            message = "metrics need the token in the home's keys/metrics-token\n"
            asked = {"WWW-Authenticate": "Bearer"}
            return Response(message, HTTPStatus.UNAUTHORIZED, asked, mimetype="text/plain")
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    app.register_blueprint(routes)


def _measure_requests(app: Flask, registry: CollectorRegistry) -> None:
    labels = ["route", "method", "status"]
    count = Counter("fedsense_http_requests", "Requests answered.", labels, registry=registry)
    durations = Histogram(
        "fedsense_http_request_seconds",
        "Time to answer, which for a long poll is mostly waiting.",
        ["route"],
        buckets=_SECONDS,
        registry=registry,
    )

    def log_fault(exc_info: Any) -> None:
        log.error("a request failed", exc_info=exc_info, extra={"route": _route()})

    # Flask's own names the path, which may be a link that signs its holder in.
    app.log_exception = log_fault  # type: ignore[method-assign]

    @app.before_request
    def start() -> None:
        g.started = perf_counter()

    @app.after_request
    def record(response: Response) -> Response:
        seconds = perf_counter() - g.get("started", perf_counter())
        route = _route()
        method = request.method if request.method in HTTPMethod.__members__ else "other"
        status = response.status_code
        count.labels(route, method, status).inc()
        durations.labels(route).observe(seconds)
        level = logging.WARNING if status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.DEBUG
        fields = {"route": route, "method": method, "status": status, "seconds": round(seconds, 4)}
        log.log(level, "request", extra=fields)
        return response


def _route() -> str:
    return request.url_rule.rule if request.url_rule else "other"


class _Platform(Collector):
    """Read from the database at each scrape, so that every worker's work is counted, once."""

    def __init__(self, backend: Backend, health: Health) -> None:
        self._backend, self._health = backend, health

    def collect(self) -> Iterator[Metric]:
        checks = self._health.now()
        up = GaugeMetricFamily("fedsense_up", "Whether each part works.", labels=["part"])
        for name, ok in checks.items():
            up.add_metric([name], ok)
        yield up
        if checks["chain"]:
            # The check may be minutes old, and the other metrics matter most in an outage.
            with suppress(FedsenseError):
                coins = self._health.gas_money() / 10**18
                yield GaugeMetricFamily("fedsense_relayer_coins", "What is left for gas.", coins)
        if checks["redis"] and (status := WatcherStatus.load(self._backend)):
            yield from _challenges(status.challenges)
        if checks["database"]:
            with self._backend.db.reading() as session:
                yield from _by_kind(session)
                yield from _totals(session)


def _challenges(unanswered: list[OpenChallenge]) -> Iterator[Metric]:
    yield GaugeMetricFamily("fedsense_open_challenges", "Challenges to answer.", len(unanswered))
    if unanswered:
        left, meaning = unanswered[0].deadline - time(), "Until the first of them costs a bond."
        yield GaugeMetricFamily("fedsense_challenge_seconds_left", meaning, left)


def _by_kind(session: Session) -> Iterator[Metric]:
    held = dict(session.execute(select(Task.status, func.count()).group_by(Task.status)).all())
    tasks = GaugeMetricFamily("fedsense_tasks", "Tasks.", labels=["status"])
    for status in TaskStatus:
        tasks.add_metric([status], held.get(status, 0))
    yield tasks
    judged = dict(
        session.execute(select(Assignment.reason, func.count()).group_by(Assignment.reason)).all()
    )
    updates = CounterMetricFamily("fedsense_updates", "Updates settled.", labels=["verdict"])
    for reason in Reason:
        updates.add_metric([reason], judged.get(reason, 0))
    yield updates


def _totals(session: Session) -> Iterator[Metric]:
    sums = select(
        func.count(),
        func.count().filter(Round.void),
        func.sum(Round.settled_at - Round.opened_at),
        func.sum(Round.gas_used),
        func.sum(Round.paid),
    ).where(Round.phase == Phase.SETTLED)
    rounds, void, seconds, gas, paid = (float(each or 0) for each in session.execute(sums).one())
    yield CounterMetricFamily("fedsense_rounds", "Rounds settled.", rounds)
    yield CounterMetricFamily("fedsense_void_rounds", "Rounds settled as void.", void)
    yield CounterMetricFamily("fedsense_round_seconds", "From opening to settlement.", seconds)
    yield CounterMetricFamily("fedsense_gas", "Gas used by settlements.", gas)
    yield CounterMetricFamily("fedsense_paid_tokens", "Rewards credited.", paid / TOKEN)

    deadline = session.scalar(select(func.min(Round.deadline_at)).where(*UNSETTLED))
    late = time() - deadline if deadline else 0
    meaning = "How far past its deadline the oldest unsettled round is."
    yield GaugeMetricFamily("fedsense_overdue_seconds", meaning, max(late, 0))
    stored = float(session.scalar(select(func.sum(StoredObject.size))) or 0)
    yield GaugeMetricFamily("fedsense_stored_bytes", "The platform's objects on IPFS.", stored)
