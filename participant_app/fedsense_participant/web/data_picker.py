"""Choosing a file or folder, matching it to the task, and starting."""

from dataclasses import dataclass
from itertools import islice
from math import inf
from pathlib import Path

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from fedsense.errors import BadInputError
from fedsense.files import private_folder, sync_tree
from fedsense.privacy.floor import fewest_examples
from fedsense.spec.data import ReadOptions
from fedsense_participant.feeds import stamp
from fedsense_participant.web.answers import (
    BY_COLUMN,
    answered,
    other_answers,
    other_options,
    separators,
)
from fedsense_participant.web.context import Setup, context
from fedsense_participant.web.review import Review
from fedsense_participant.web.review import review as review_data

routes = Blueprint("data_picker", __name__, url_prefix="/join/<setup_id>")

_MOST_LISTED = 300
_MOST_LOOKED_AT = 20_000
_DATA_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".dat", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".parquet"),
    *(".json", ".jsonl", ".ndjson", ".zip", ".gz", ".bz2", ".xz", ".zst"),
}


@dataclass(frozen=True)
class Entry:
    path: Path
    # None for a folder.
    size: int | None


@routes.get("/files")
def files(setup_id: str, error: str | None = None) -> str:
    setup = _agreed(setup_id)
    folder = Path(request.args.get("in") or (setup.data.parent if setup.data else Path.cwd()))
    try:
        entries, unreadable = _entries(folder, setup.offer.spec.settings.data.format), None
    except (OSError, ValueError) as failure:
        entries, unreadable = [], getattr(failure, "strerror", "it is not a folder")
    places = [Path.home(), *(Path.home() / name for name in ("Desktop", "Documents", "Downloads"))]
    return render_template(
        "files.html",
        setup=setup,
        folder=folder,
        entries=entries[:_MOST_LISTED],
        unlisted=max(len(entries) - _MOST_LISTED, 0),
        unreadable=unreadable,
        places=[place for place in places if place.is_dir()],
        error=error,
    )


@routes.post("/files")
def choose(setup_id: str) -> ResponseReturnValue:
    setup = _agreed(setup_id)
    if upload := request.files.get("upload"):
        folder = private_folder(context().participant.home.path / "copies" / setup.id)
        upload.save(path := folder / (secure_filename(upload.filename or "") or "readings"))
        sync_tree(folder)
    else:
        given = request.form.get("path", "").strip().strip("'\"")
        try:
            path = Path(given).expanduser().absolute()
        except RuntimeError:
            path = Path(given)
        if not given or not (path.is_file() or path.is_dir()):
            return files(setup_id, f"there is no file or folder {given or 'without a name'}")
    if setup.data not in (None, path):
        setup.options = ReadOptions()
    setup.data, setup.stamp = path, None
    return redirect(url_for(".review", setup_id=setup_id))


@routes.get("/review")
def review(setup_id: str, mistake: str | None = None) -> ResponseReturnValue:
    setup = _agreed(setup_id)
    if setup.data is None:
        return redirect(url_for(".files", setup_id=setup_id))
    return render_template(
        "review.html",
        setup=setup,
        review=_review(setup, patience=1.5),
        answered=other_answers(setup.options),
        options=other_options(),
        separators=separators(setup.options),
        mistake=mistake,
    )


@routes.post("/review")
def answer(setup_id: str) -> ResponseReturnValue:
    setup = _agreed(setup_id)
    seen = _review(setup, patience=60)
    before = seen.options if seen else setup.options
    try:
        setup.options = answered(before, request.form)
    except BadInputError as mistake:
        return review(setup_id, str(mistake))
    now = _review(setup, patience=60) if "start" in request.form else None
    # A change that was sent along with Start may bring a problem that nobody has seen yet.
    if seen and now and now.windows is not None and now.faults <= seen.faults:
        return _start(setup, now.options)
    # The field that sent the form keeps the keyboard's focus.
    changed = [
        f"{table}.{name}"
        for table in BY_COLUMN
        for name, _ in getattr(before, table).items() ^ getattr(setup.options, table).items()
    ]
    return redirect(url_for(".review", setup_id=setup_id, changed=next(iter(changed), None)))


def _start(setup: Setup, options: ReadOptions) -> ResponseReturnValue:
    app = context()
    assert setup.data is not None
    if setup.invitation:
        folder = app.participant.enrol(setup.invitation, setup.data, options)
    else:
        assert setup.folder is not None
        (folder := setup.folder).change(data=setup.data, options=options)
        flash("Saved. The next round trains on this data.")
    for other in [each for each in app.setups.values() if each.link == setup.link]:
        del app.setups[other.id]
    app.jobs.refresh()
    return redirect(url_for("tasks.task", name=folder.name))


def _agreed(setup_id: str) -> Setup:
    setup = context().setup(setup_id)
    if not setup.agreed:
        raise BadInputError("agree to the task's terms before you choose your data")
    return setup


def _review(setup: Setup, patience: float) -> Review | None:
    """None while it is being worked out. It is redone each time that the page is opened anew."""
    spec, path, options = setup.offer.spec, setup.data, setup.options
    if path is None:
        raise BadInputError("choose a file or folder first")
    is_opening = request.method == "GET" and "Fedsense-Live" not in request.headers
    if is_opening or setup.stamp is None:
        setup.stamp = stamp(path)
    outcome = context().background.get(
        ("review", setup.id, path, options.to_bytes(), setup.stamp),
        lambda: review_data(spec, path, options),
        fresh_for=inf,
        patience=patience,
    )
    if outcome.error:
        return Review(options, fewest_examples(spec), error=outcome.error)
    return outcome.value


def _entries(folder: Path, data_format: str) -> list[Entry]:
    entries = []
    for path in islice(folder.iterdir(), _MOST_LOOKED_AT):
        if path.name.startswith(".") or not path.name.isprintable():
            continue
        if path.is_dir():
            entries.append(Entry(path, None))
        elif path.is_file() and (data_format != "table" or path.suffix.lower() in _DATA_SUFFIXES):
            entries.append(Entry(path, path.stat().st_size))
    return sorted(entries, key=lambda entry: (entry.size is None, entry.path.name.casefold()))
