"""A task that is being written, kept with its upload in a private folder of the home."""

import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Literal, Self

from werkzeug.datastructures import FileStorage
from werkzeug.utils import secure_filename

from fedsense.data.advice import choices
from fedsense.data.examples import Examples
from fedsense.data.inspection import Inspection, inspect
from fedsense.data.loading import load_examples
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import NotFoundError
from fedsense.files import private_folder, sync_tree, write_private
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.templates import Template, template
from fedsense.wire.layout import model_size
from fedsense.wire.records import Record
from fedsense_platform.web.pages.wizard.form import Values, first_values, settings_from

if TYPE_CHECKING:
    from fedsense.task.draft import Draft

_KEPT_SECONDS = 86_400


class Question(Record):
    text: str
    option: str
    answers: tuple[str, ...]

    @property
    def choices(self) -> list[tuple[str, str]]:
        return choices(self.option, self.answers)


class Checked(Record):
    """What was learnt in finding that the form's values make a task that can run."""

    examples: int
    parameters: int
    # What agents will insist on.
    notes: tuple[str, ...] = ()
    # With all that the reference settled, such as quantities and bounds.
    data: DataSettings | None = None


class State(Record):
    format: Literal[1] = 1
    template: str
    file: str
    # The file of a model to start from.
    pretrained: str | None = None
    read: ReadOptions = ReadOptions()
    question: Question | None = None
    found: Inspection | None = None
    values: Values = {}
    checked: Checked | None = None
    # Once it is published, so that a second click does not pay for a second task.
    task: int | None = None


@dataclass
class WizardDraft:
    folder: Path
    state: State

    @classmethod
    def begin(cls, home: Path, operator: str, name: str, uploads: list[FileStorage]) -> Self:
        """The first upload by name is read. A format may look for its labels in the others."""
        _discard_old(home)
        named = {_name(each): each for each in uploads}
        folder = home / "drafts" / operator / str(secrets.randbelow(10**9))
        for file, upload in named.items():
            upload.save(private_folder(folder / "upload") / file)
        sync_tree(folder)
        return cls(folder, State(template=name, file=min(named)))

    @classmethod
    def open(cls, home: Path, operator: str, draft_id: int) -> Self:
        folder = home / "drafts" / operator / str(draft_id)
        try:
            return cls(folder, State.parse((folder / "state.json").read_bytes()))
        except FileNotFoundError:
            raise NotFoundError("there is no such draft. Drafts are kept for a day") from None

    @property
    def id(self) -> int:
        return int(self.folder.name)

    @property
    def template(self) -> Template:
        return template(self.state.template)

    def read(self, options: ReadOptions) -> None:
        """Look at the file. What it leaves unclear becomes the question to ask."""
        try:
            found = inspect(self._upload, options, first_rows=5) if self.template.tabular else None
        except AmbiguousInputError as error:
            self._change(read=options, question=_asked(error), checked=None)
        else:
            values = self.state.values or first_values(self.template, found)
            self._change(read=options, question=None, found=found, values=values, checked=None)

    def start_from(self, upload: FileStorage | None) -> None:
        """Keep a pretrained model in place of any before it. None goes back to a fresh one."""
        shutil.rmtree(self._models, ignore_errors=True)
        if upload:
            upload.save(private_folder(self._models) / _name(upload))
            sync_tree(self._models)
        self._change(pretrained=_name(upload) if upload else None, checked=None)

    def check(self, values: Values) -> None:
        """Keep the form's values, and raise what is wrong with them."""
        from fedsense.privacy.terms import floor_notes
        from fedsense.task.compatibility import left_out_notes

        self._change(values=values, checked=None)
        try:
            draft, reference = self._draft()
        except AmbiguousInputError as error:
            self._change(question=_asked(error))
        else:
            of_the_task = (*floor_notes(draft.definition), *left_out_notes(draft.definition))
            checked = Checked(
                examples=len(reference),
                parameters=model_size(draft.definition.sizes),
                notes=(*map(self.without_path, reference.notes), *of_the_task),
                data=draft.definition.settings.data,
            )
            self._change(checked=checked)

    def settings(self) -> TaskSettings:
        """Once they are checked, they are those that the operator has been shown."""
        state = self.state
        settings = settings_from(state.values, self.template, state.found, state.read)
        if state.checked is None or state.checked.data is None:
            return settings
        data = state.checked.data.model_copy(update={"read": settings.data.read})
        return settings.model_copy(update={"data": data})

    def to_publish(self) -> "Draft":
        return self._draft()[0]

    def close(self, task: int) -> None:
        """The task holds a sealed sample of the readings, so the readings themselves go."""
        self._change(task=task, found=None, checked=None)
        shutil.rmtree(self._upload.parent)
        shutil.rmtree(self._models, ignore_errors=True)

    def discard(self) -> None:
        shutil.rmtree(self.folder)

    def without_path(self, message: object) -> str:
        """The reader names a file by where it lies, which is no business of a page."""
        text = str(message).replace(f"{self._upload}: ", "").replace(str(self._upload), "the file")
        return text.replace(f"{self._upload.parent}/", "").replace(f"{self._models}/", "")

    @property
    def _upload(self) -> Path:
        return self.folder / "upload" / self.state.file

    @property
    def _models(self) -> Path:
        return self.folder / "pretrained"

    def _draft(self) -> tuple["Draft", Examples]:
        from fedsense.task.draft import draft_task

        settings = self.settings()
        reference = load_examples(self._upload, settings.data)
        draft = draft_task(
            settings,
            reference,
            secrets.randbits(48),
            shared=reference if settings.data.shared_rows else None,
            pretrained=self._models / self.state.pretrained if self.state.pretrained else None,
        )
        return draft, reference

    def _change(self, **changes: object) -> None:
        self.state = self.state.model_copy(update=changes)
        write_private(self.folder / "state.json", self.state.to_bytes())


def _name(upload: FileStorage) -> str:
    return secure_filename(upload.filename or "")[-100:] or "readings"


def _asked(error: AmbiguousInputError) -> Question:
    return Question(text=error.question, option=error.option, answers=error.answers)


def _discard_old(home: Path) -> None:
    for folder in home.glob("drafts/*/*"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
