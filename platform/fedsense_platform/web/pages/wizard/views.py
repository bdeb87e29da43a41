"""The wizard's pages."""

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fedsense.data.column_defaults import summary
from fedsense.data.plots import Plot
from fedsense.errors import BadInputError, FedsenseError, NotFoundError
from fedsense.limits import LIMITS
from fedsense.spec.data import ReadOptions
from fedsense.templates import template, templates
from fedsense_chain.records import least_bond
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.downloads import task_file
from fedsense_platform.web.pages.login import operator, require_operator, signed_in
from fedsense_platform.web.pages.wizard import methods
from fedsense_platform.web.pages.wizard.drafts import WizardDraft
from fedsense_platform.web.pages.wizard.form import as_typed, beside_fields, field_names
from fedsense_platform.web.pages.wizard.quantities import column_fields
from fedsense_ui import Chart, Line
from fedsense_ui.filters import sentence

routes = Blueprint("wizard", __name__, url_prefix="/dashboard")
routes.before_request(require_operator)

_MOST_PLOTS = 24


@routes.url_value_preprocessor
def _allow_upload(endpoint: str | None, values: object) -> None:
    """Here, because the CSRF check reads the form before any view does."""
    if endpoint in ("wizard.upload", "wizard.edit") and signed_in():
        request.max_content_length = LIMITS.reference_bytes


@routes.get("/new")
def start() -> str:
    return render_template("wizard/start.html", templates=templates())


@routes.route("/new/<name>", methods=["GET", "POST"])
def upload(name: str) -> ResponseReturnValue:
    chosen = template(name)
    error = "choose a file" if request.method == "POST" else None
    if files := [file for file in request.files.getlist("file") if file]:
        draft = WizardDraft.begin(backend().settings.home, operator().address, name, files)
        try:
            draft.read(ReadOptions())
            return _on_to(".edit", draft)
        except BadInputError as refusal:
            draft.discard()
            error = draft.without_path(refusal)
    return render_template(
        "wizard/upload.html", template=chosen, error=error, most=LIMITS.reference_bytes
    )


@routes.route("/drafts/<id:draft_id>", methods=["GET", "POST"])
def edit(draft_id: int) -> ResponseReturnValue:
    draft, errors = _open_draft(draft_id), {}
    if draft.state.task or draft.state.question:
        return _on_to(".ask", draft)
    columns = column_fields(draft.state.found, draft.template)
    column_keys = [key for column in columns for key in column.keys]
    if request.method == "POST":
        if (model := request.files.get("pretrained")) or request.form.get("afresh"):
            draft.start_from(model or None)
        try:
            draft.check({key: request.form.getlist(key) for key in (*field_names(), *column_keys)})
            return _on_to(".review", draft)
        except BadInputError as error:
            placed = beside_fields(error, draft.state.values)
            errors = {key: draft.without_path(text) for key, text in placed.items()}
    found, values = draft.state.found, draft.state.values
    return render_template(
        "wizard/edit.html",
        draft=draft,
        errors=errors,
        rare=["", "data.transform", "data.stride", "data.group", *methods.field_names()],
        column_fields=columns,
        column_keys=column_keys,
        plots=_plots(found.plot, values["data.target"]) if found else {},
        methods=methods.methods(),
        typed=as_typed(values),
    )


@routes.route("/drafts/<id:draft_id>/question", methods=["GET", "POST"])
def ask(draft_id: int) -> ResponseReturnValue:
    draft, error = _open_draft(draft_id), None
    if draft.state.question is None:
        return _on_to(".edit", draft)
    if request.method == "POST":
        error = "choose an answer"
    if answer := request.form.get("answer"):
        try:
            draft.read(draft.state.read.with_answer(draft.state.question.option, answer))
            return _on_to(".edit", draft)
        except BadInputError as refusal:
            error = draft.without_path(refusal)
    return render_template("wizard/question.html", draft=draft, error=error)


@routes.get("/drafts/<id:draft_id>/review")
def review(draft_id: int) -> ResponseReturnValue:
    from fedsense.privacy.terms import cautions

    draft = _open_draft(draft_id)
    if draft.state.checked is None:
        return _on_to(".edit", draft)
    settings = draft.settings()
    return render_template(
        "wizard/review.html",
        draft=draft,
        settings=settings,
        methods=methods.methods(),
        typed=as_typed(draft.state.values),
        quantities=summary(settings.data),
        cautions=cautions(settings, draft.state.checked.parameters),
        bond=least_bond(settings.reward),
        mints=backend().deployment().mints,
    )


@routes.get("/drafts/<id:draft_id>/task.toml")
def download(draft_id: int) -> Response:
    draft = _open_draft(draft_id)
    if draft.state.checked is None:
        raise NotFoundError("this draft has no task file until its form is complete")
    return task_file(draft.settings(), draft.state.file, draft.state.pretrained)


@routes.post("/drafts/<id:draft_id>/publish")
def publish(draft_id: int) -> ResponseReturnValue:
    from fedsense_platform.tasks.publication import publish as publish_draft

    with backend().signals.lock(f"draft:{operator().address}:{draft_id}"):
        draft = _open_draft(draft_id)
        if draft.state.checked is not None:
            try:
                draft.close(publish_draft(backend(), operator(), draft.to_publish()).id)
            except FedsenseError as error:
                flash(sentence(error), "bad")
                return _on_to(".review", draft)
            flash("The task is published, and its budget is in escrow.")
    return _on_to(".edit", draft)


def _open_draft(draft_id: int) -> WizardDraft:
    return WizardDraft.open(backend().settings.home, operator().address, draft_id)


def _on_to(endpoint: str, draft: WizardDraft) -> ResponseReturnValue:
    """Or to its task, once the draft is published."""
    if draft.state.task:
        return redirect(url_for("dashboard.task", task_id=draft.state.task))
    return redirect(url_for(endpoint, draft_id=draft.id))


def _plots(plot: Plot, first: list[str]) -> dict[str, Chart]:
    names = sorted(plot.series, key=lambda name: name not in first)[:_MOST_PLOTS]
    return {name: Chart.of_file(plot.x, [Line(name, plot.series[name])], "Row") for name in names}
