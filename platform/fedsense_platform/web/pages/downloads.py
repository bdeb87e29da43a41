"""What an operator takes away: results as CSV, the task file and any round's model."""

import polars as pl
import tomli_w
from flask import Blueprint, Response, request
from sqlalchemy import Executable, select

from fedsense.rules.integers import ONE
from fedsense.spec.settings import TaskSettings
from fedsense.spreadsheets import to_csv
from fedsense.topologies import topology_of
from fedsense.wire.amounts import DECIMALS, TOKEN
from fedsense.wire.model import Model
from fedsense_platform.db.tables import Assignment, Phase, Publication, Round, Task
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.explorer import settled_round
from fedsense_platform.web.pages.login import require_operator

routes = Blueprint("downloads", __name__, url_prefix="/dashboard/tasks/<id:task_id>")
routes.before_request(require_operator)


@routes.get("/rounds.csv")
def rounds(task_id: int) -> Response:
    columns = (
        *(Task.name.label("task"), Round.number.label("round"), Round.settled_at, Round.void),
        *(Round.selected, Round.receipts.label("updates"), Round.accepted),
        *(Publication.metric, Round.score, Publication.baseline),
        *(Round.paid, Round.gas_used, Round.report, Round.model),
    )
    settled = select(*columns).select_from(Round).join(Task).join(Publication)
    settled = settled.where(Task.id == task_id, Round.phase == Phase.SETTLED)
    moment = pl.from_epoch(pl.col("settled_at").cast(pl.Int64)).dt.replace_time_zone("UTC")
    table = _table(settled.order_by(Round.number)).with_columns(moment, _in_tokens("paid"))
    return csv_attachment(f"task-{task_id}-rounds.csv", to_csv(table))


@routes.get("/verdicts.csv")
def verdicts(task_id: int) -> Response:
    named = (
        Assignment.round,
        Assignment.address.label("participant"),
        Assignment.reason.label("verdict"),
    )
    assignments = select(*named, Assignment.pay, Assignment.reputation, Assignment.update).where(
        Assignment.task_id == task_id, Assignment.round <= backend().task(task_id).settled
    )
    table = _table(assignments.order_by(Assignment.round, Assignment.address)).with_columns(
        pl.col("verdict").cast(pl.String).fill_null("no-update"),
        pl.col("reputation").cast(pl.Float64) / ONE,
        _in_tokens("pay"),
    )
    return csv_attachment(f"task-{task_id}-verdicts.csv", to_csv(table))


@routes.get("/task.toml")
def settings(task_id: int) -> Response:
    spec = backend().spec(task_id)
    return task_file(spec.settings, "reference.csv" if spec.has_reference else None)


@routes.get("/rounds/<id:number>/model.<any(safetensors, onnx):suffix>")
def model(task_id: int, number: int, suffix: str) -> Response:
    from fedsense.export import ExportedModel, Provenance

    settled, spec = settled_round(task_id, number), backend().spec(task_id)
    provenance = Provenance(
        **backend().domain.model_dump(),
        task=task_id,
        round=number,
        spec=backend().task(task_id).spec,
        report=settled.report,
    )
    trained = Model.from_bytes(backend().objects.get(str(settled.model)), spec.sizes)
    group = request.args.get("group", type=int)
    trained = topology_of(backend().spec(task_id)).exported(trained, group)
    exported = ExportedModel.of(spec, trained, provenance)
    content = exported.to_onnx() if suffix == "onnx" else exported.to_bytes()
    of_group = "" if group is None else f"-group-{group}"
    name = f"task-{task_id}-round-{number}{of_group}.{suffix}"
    return attachment(name, "application/octet-stream", content)


def task_file(
    given: TaskSettings, reference: str | None, pretrained: str | None = None
) -> Response:
    table = given.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
    if reference:
        table["data"]["reference"] = reference
        if given.data.shared_rows:
            table["data"]["shared"] = reference
    if pretrained:
        table.setdefault("model", {})["pretrained"] = pretrained
    return attachment("task.toml", "application/toml", tomli_w.dumps(table))


def _table(query: Executable) -> pl.DataFrame:
    with backend().db.reading() as session:
        found = session.connection().execute(query)
        names, rows = list(found.keys()), list(map(tuple, found.all()))
    return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)


def _in_tokens(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Decimal(38, DECIMALS)).truediv(TOKEN)


def csv_attachment(name: str, text: str) -> Response:
    # Without the mark, Excel does not take the file for UTF-8.
    return attachment(name, "text/csv", text.encode("utf-8-sig"))


def attachment(name: str, mimetype: str, body: bytes | str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(body, mimetype=mimetype, headers=headers)
