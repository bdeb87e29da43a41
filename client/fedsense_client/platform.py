"""A platform's API, for anyone, for an operator with a token, and for a participant."""

import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from urllib3 import encode_multipart_formdata

from fedsense import api
from fedsense.errors import BadInputError, NotFoundError
from fedsense.limits import LIMITS
from fedsense.spec.published import Spec
from fedsense.topologies import model_file_bytes, topology_of
from fedsense.topologies.edges.messages import Delivery
from fedsense.wire.cid import cid_of
from fedsense.wire.declarations import SignedDeclaration
from fedsense.wire.messages import Domain, Receipt, Submission
from fedsense.wire.model import Model
from fedsense.wire.signatures import Claim, Signer, sign_join
from fedsense_client.links import Link
from fedsense_client.transport import Expected, Transport

if TYPE_CHECKING:
    from fedsense.export import ExportedModel
    from fedsense.task.draft import Draft

# With its QR code, several times over.
_BYTES_PER_LINK = 32_000


class Platform:
    """`token` is an operator's API token. Reading needs none.

    Given the `domain` that it had before, nothing is signed for any other that it may name later.
    """

    def __init__(
        self, url: str | Link, token: str | None = None, *, domain: Domain | None = None
    ) -> None:
        self._domain = domain
        self.link = Link.parse(url) if isinstance(url, str) else url
        self.http = Transport(self.link, token)

    @cached_property
    def info(self) -> api.PlatformInfo:
        return self.http.call(api.PlatformInfo, "GET", "/platform")

    @property
    def domain(self) -> Domain:
        return self._domain or self.info.domain

    @property
    def rpc_url(self) -> str:
        return f"{self.link.platform}/rpc"

    def tasks(self) -> list[api.TaskInfo]:
        return self.http.call(api.TaskList, "GET", "/tasks").tasks

    def task(self, task: int) -> api.TaskInfo:
        return self.http.call(api.TaskInfo, "GET", f"/tasks/{task}")

    def watch(self, task: int, settled: int) -> api.TaskInfo:
        """The task, once more rounds than `settled` have settled, it is over, or time runs out."""
        return self.http.call(api.TaskInfo, "GET", f"/tasks/{task}/next", params={"after": settled})

    def rounds(self, task: int, after: int = 0) -> list[api.RoundInfo]:
        path = f"/tasks/{task}/rounds"
        return self.http.call(api.RoundList, "GET", path, params={"after": after}).rounds

    def assignments(self, task: int, address: str, after: int = 0) -> list[api.AssignmentInfo]:
        path = f"/tasks/{task}/participants/{address}"
        return self.http.call(api.AssignmentList, "GET", path, params={"after": after}).seats

    def get(self, cid: str, max_bytes: int) -> bytes:
        """An IPFS object, checked against its CID."""
        content = self.http.fetch("GET", f"/ipfs/{cid}", max_bytes)
        if cid_of(content) != cid:
            raise BadInputError(f"{self.link.platform} sent other bytes than those of {cid}")
        return content

    def spec(self, cid: str) -> Spec:
        return Spec.parse(self.get(cid, LIMITS.document_bytes), "the task's spec")

    def model(self, cid: str, spec: Spec) -> Model:
        return Model.from_bytes(self.get(cid, model_file_bytes(spec)), spec.sizes)

    def export(
        self, task: int, round: int | None = None, group: int | None = None
    ) -> "ExportedModel":
        """The model after a round: by default the latest, and for 0 the untrained one."""
        from fedsense.export import ExportedModel, Provenance

        info = self.task(task)
        if round is None and not info.settled:
            raise NotFoundError(f"task {task} has no settled round yet, so its model is untrained")
        number = info.settled if round is None else round
        if not 0 <= number <= info.settled:
            raise NotFoundError(f"task {task} has no round {number}: {info.settled} have settled")
        spec = self.spec(info.spec)
        settled = self.rounds(task, number - 1)[0] if number else None
        provenance = Provenance(
            **self.info.domain.model_dump(),
            task=task,
            round=number,
            spec=info.spec,
            report=settled.report if settled else None,
        )
        model = self.model(settled.model if settled else spec.initial_model, spec)
        model = topology_of(spec).exported(model, group)
        return ExportedModel.of(spec, model, provenance)

    def publish_file(self, path: Path | str, overrides: Iterable[str] = ()) -> api.TaskInfo:
        """Publish a task file. `overrides` are as for `--set`, such as "rounds=5"."""
        return self.publish(draft_file(path, overrides))

    def publish(self, draft: "Draft") -> api.TaskInfo:
        files = {"blueprint": draft.definition.to_bytes(), "model": draft.model.content}
        if draft.reference is not None:
            files["reference"] = draft.reference
        if draft.shared is not None:
            files["shared"] = draft.shared
        data, media_type = encode_multipart_formdata({it: (it, files[it]) for it in files})
        headers = {"Content-Type": media_type}
        return self.http.call(api.TaskInfo, "POST", "/tasks", data=data, headers=headers)

    def invite(self, task: int, **terms: object) -> api.Invitation:
        """`terms` are `label`, `uses` (by default 1) and `expires_in` ("30d", or "never")."""
        asked = api.InvitationTerms.parse(terms, "the invitation").model_dump()
        return self.http.call(api.Invitation, "POST", f"/tasks/{task}/invitations", json=asked)

    def invite_many(self, task: int, **terms: object) -> api.NewInvitations:
        """Also takes a `count` or a list of `labels`, and whether to make `csv` and `qr` files."""
        asked = api.InvitationBatch.parse(terms, "the invitations")
        path, most = f"/tasks/{task}/invitations/batch", _BYTES_PER_LINK * len(asked.each_label)
        most += LIMITS.document_bytes
        return self.http.call(api.NewInvitations, "POST", path, most=most, json=asked.model_dump())

    def invitations(self, task: int) -> list[api.InvitationInfo]:
        return self.http.call(api.InvitationList, "GET", f"/tasks/{task}/invitations").invitations

    def revoke(self, task: int, invitation: int) -> None:
        self.http.fetch("DELETE", f"{api.PREFIX}/tasks/{task}/invitations/{invitation}")

    def members(self, task: int) -> list[api.MemberInfo]:
        return self.http.call(api.MemberList, "GET", f"/tasks/{task}/members").members

    def remove(self, task: int, address: str) -> list[str]:
        """Like `remove_invited`, it returns those who were members until now."""
        if not re.fullmatch("0x[0-9a-f]{40}", address := address.strip().lower()):
            raise BadInputError("a member's address is 0x and 40 hexadecimal digits")
        return self.http.call(api.Removed, "DELETE", f"/tasks/{task}/members/{address}").removed

    def remove_invited(self, task: int, invitation: int) -> list[str]:
        """Revokes an invitation, and removes all whom it has admitted."""
        path = f"/tasks/{task}/invitations/{invitation}/members"
        return self.http.call(api.Removed, "DELETE", path).removed

    def removals(self, task: int) -> list[api.RemovalInfo]:
        return self.http.call(api.RemovalList, "GET", f"/tasks/{task}/removals").removals

    def pause(self, task: int) -> api.TaskInfo:
        return self.http.call(api.TaskInfo, "POST", f"/tasks/{task}/pause")

    def resume(self, task: int) -> api.TaskInfo:
        return self.http.call(api.TaskInfo, "POST", f"/tasks/{task}/resume")

    def top_up(self, task: int, rounds: int) -> api.TaskInfo:
        return self.http.call(
            api.TaskInfo, "POST", f"/tasks/{task}/top-up", json={"rounds": rounds}
        )

    def stop(self, task: int) -> api.TaskInfo:
        return self.http.call(api.TaskInfo, "POST", f"/tasks/{task}/stop")

    def claim(self, claim: Claim) -> api.Claimed:
        return self.http.call(api.Claimed, "POST", "/claims", json=claim.model_dump())

    def grant(self, task: int, auditor: str, *, deposit: bool = False) -> api.Granted:
        """`auditor` is the id that `fedsense auditor new` printed."""
        grant = api.Grant.parse({"auditor": auditor, "deposit": deposit}).model_dump()
        return self.http.call(api.Granted, "POST", f"/tasks/{task}/auditors", json=grant)

    def auditors(self, task: int) -> list[str]:
        return self.http.call(api.AuditorList, "GET", f"/tasks/{task}/auditors").auditors

    def dispute(self, receipt: Receipt) -> api.Dispute:
        return self.http.call(api.Dispute, "POST", "/disputes", json=receipt.model_dump())

    def challenge(self, challenge: api.SumChallenge) -> api.Dispute:
        return self.http.call(api.Dispute, "POST", "/challenges", json=challenge.model_dump())

    def refusal(self, task: int, invitation: str | None) -> str | None:
        """Why the link would admit no new key. Asking names no key, and does not use the link."""
        path, asked = f"/tasks/{task}/admission", {"invitation": invitation}
        with suppress(NotFoundError):  # A platform of 0.1.0 tells only those who try to join.
            return self.http.call(api.Admission, "POST", path, json=asked).refusal
        return None

    def join(
        self,
        task: int,
        signer: Signer,
        invitation: str | None = None,
        declaration: SignedDeclaration | None = None,
        *,
        receipt: Receipt | None = None,
        resumes: bool = False,
    ) -> "Membership":
        token = secrets.token_urlsafe(32)
        session_hash = sha256(token.encode()).hexdigest()
        signature = sign_join(signer, self.domain, task=task, session_hash=session_hash)
        request = api.JoinRequest(
            session_hash=session_hash,
            signature=signature,
            invitation=invitation,
            declaration=declaration,
            receipt=receipt,
            resumes=resumes,
        )
        # An earlier release's platform refuses a key that it does not know.
        fields = request.model_dump(exclude=None if receipt or resumes else {"receipt", "resumes"})
        self.http.fetch("POST", f"{api.PREFIX}/tasks/{task}/session", json=fields)
        return Membership(self.http, task, token)


class Membership:
    """A participant's session in one task."""

    def __init__(self, http: Transport, task: int, token: str) -> None:
        self._http = http
        self._path = f"/tasks/{task}"
        self._headers = {"Authorization": f"Bearer {token}"}

    def round_status(self, query: api.RoundStatusQuery) -> api.RoundStatus:
        """Waits for news. Asking is also what counts as being online."""
        path, params = f"{self._path}/turn", query.model_dump()
        return self._http.call(api.RoundStatus, "GET", path, params=params, headers=self._headers)

    def round_status_with_model(self, query: api.RoundStatusQuery) -> tuple[api.RoundStatus, bytes]:
        """Also gives the model's file, if a new round asks for an update and the file is small."""
        path, params = f"{api.PREFIX}{self._path}/turn/model", query.model_dump()
        most = api.SMALL_MODEL_BYTES + LIMITS.document_bytes
        answer = self._http.fetch("GET", path, most, params=params, headers=self._headers)
        status, _, model = answer.partition(b"\n")
        return api.RoundStatus.parse(status, f"the answer from {self._http.url}"), model

    def delta(self, cid: str, since: str, most: int) -> bytes:
        """For `fedsense.codecs.deltas`. Nothing vouches for it until the result is checked."""
        path = f"{api.PREFIX}{self._path}/models/{cid}/since/{since}"
        return self._http.fetch("GET", path, most, headers=self._headers)

    def submit(self, submission: Submission, sealed: bytes) -> Receipt:
        """Safe to repeat: the answer is the round's one receipt."""
        headers = self._headers | {api.SUBMISSION_HEADER: submission.to_bytes().decode()}
        return self._http.call(
            Receipt, "POST", f"{self._path}/updates", data=sealed, headers=headers
        )

    def receipt(self, number: int) -> Receipt | None:
        """The one that the platform knows it gave for a round."""
        return self.call(Delivery, "GET", f"/rounds/{number}/receipt").receipt

    def answer_recall(self, receipt: Receipt | None, sealed: bytes) -> None:
        held = {api.RECEIPT_HEADER: receipt.to_bytes().decode()} if receipt else {}
        path = f"{api.PREFIX}{self._path}/recall"
        self._http.fetch("POST", path, data=sealed, headers=self._headers | held)

    def call(self, expected: type[Expected], method: str, path: str, **request: Any) -> Expected:
        """Any other request of the session. `path` follows the task's."""
        return self._http.call(
            expected, method, self._path + path, headers=self._headers, **request
        )

    def send(self, method: str, path: str, **request: Any) -> None:
        self._http.fetch(method, api.PREFIX + self._path + path, headers=self._headers, **request)

    def pass_round(self) -> None:
        self._http.fetch("POST", f"{api.PREFIX}{self._path}/pass", headers=self._headers)

    def leave(self) -> None:
        self._http.fetch("DELETE", f"{api.PREFIX}{self._path}/session", headers=self._headers)


def draft_file(path: Path | str, overrides: Iterable[str] = ()) -> "Draft":
    """A task file, ready to publish. Nothing is sent."""
    from fedsense.data.column_defaults import with_quantities
    from fedsense.data.loading import load_examples
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(Path(path), overrides)
    reference = load_examples(task.reference, task.settings.data) if task.reference else None
    data = with_quantities(task.settings.data, reference)
    known = None if reference is None else reference.categories
    shared = load_examples(task.shared, data, categories=known) if task.shared else None
    # Only now, so that a mistake in either file is told without waiting for torch.
    from fedsense.task.draft import draft_task

    seed, start = secrets.randbits(48), task.pretrained
    return draft_task(task.settings, reference, seed, shared=shared, pretrained=start)
