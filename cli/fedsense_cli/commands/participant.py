"""`fedsense participant`: what the web app does, for a machine with no screen."""

import os
import sys
from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense_cli.advice import advice, hinting_at_read_option
from fedsense_cli.commands.ledger import answer_claim
from fedsense_cli.commands.participant_limits import limits, terms
from fedsense_cli.options import (
    NEW_FILE,
    Invocation,
    common,
    invitation_from,
    reading_answers,
    with_answers,
)
from fedsense_cli.output import note, table

joined_task = click.argument("task", required=False)


@click.group(commands=[limits, terms])
@common
def participant(invocation: Invocation) -> None:
    """Look after your tasks, earnings and key.

    These work while `fedsense join` is running. TASK is a task's number, and may be left out
    where the home has only one.
    """


@participant.command()
@click.argument("url", callback=invitation_from)
@common
def offer(invocation: Invocation, url: str) -> None:
    """Show what a task pays, needs and takes, without joining it."""
    from fedsense_cli.participant_output import describe_offer
    from fedsense_participant.consent import consent_to
    from fedsense_participant.participant import follow_link

    invitation = follow_link(url)
    terms = consent_to(invitation.offer, invitation.auditors).model_dump(mode="json")
    settings = invitation.offer.spec.settings
    named = {"task": invitation.offer.task, "name": settings.name}
    invocation.result(named | terms, lambda: describe_offer(invitation))


@participant.command()
@joined_task
@common
def status(invocation: Invocation, task: str | None) -> None:
    """Show progress, verdicts, reputation and earnings."""
    from fedsense_cli.participant_output import describe, report_all

    me = invocation.participant()
    if task is None:
        return report_all(invocation, me)
    found = me.status(me.home.task(task))
    return invocation.result(found, lambda: describe(found, me.home.path))


@participant.command()
@joined_task
@click.option("--data", "path", type=click.Path(path_type=Path), help="Another file or folder.")
@reading_answers
@click.option("--forget", is_flag=True, help="Forget the earlier reading options.")
@common
def data(
    invocation: Invocation,
    task: str | None,
    path: Path | None,
    answers: tuple[str, ...],
    forget: bool,
) -> None:
    """Check a task's data, or change it and how its columns and units are read."""
    from fedsense.spec.data import ReadOptions
    from fedsense_cli.participant_output import data_command
    from fedsense_participant.training.readings import read_readings

    folder = invocation.participant().home.task(task)
    kept = folder.enrolment()
    path = path.expanduser().absolute() if path else kept.data
    options = with_answers(ReadOptions() if forget else kept.options, answers)
    with hinting_at_read_option():
        readings = read_readings(folder.offer.spec, path, options)
    if (path, options) != (kept.data, kept.options):
        folder.change(data=path, options=options)
    given = options.model_dump(mode="json", exclude_defaults=True)
    found = {
        "data": str(path),
        "read": given,
        "windows": readings.windows,
        "notes": readings.notes,
        "problems": [problem.message for problem in readings.problems],
        "advice": [problem.model_dump(mode="json") for problem in readings.problems],
    }
    lines = [f"{path} has {readings.windows:,} usable windows."]
    for option, answer in given.items():
        listed = answer if isinstance(answer, list) else [answer]
        parts = answer.items() if isinstance(answer, dict) else [("", each) for each in listed]
        lines += [f"  {option}{name and '.'}{name}={value}" for name, value in parts]
    warnings = advice(readings.problems, data_command(folder.name, folder.home))
    invocation.result(found, "\n".join([*lines, *readings.notes, *warnings]))


@participant.command()
@joined_task
@click.option("--last", type=click.IntRange(1, 10_000), default=24, help="How many windows.")
@click.option(
    "--fine-tune/--no-fine-tune",
    default=None,
    help="From now on, predict with a copy of the model that is fine-tuned on your readings.",
)
@common
def predict(invocation: Invocation, task: str | None, last: int, fine_tune: bool | None) -> None:
    """Try the shared model on your latest readings."""
    from fedsense_participant.training.fine_tuning import set_fine_tuning
    from fedsense_participant.training.predictions import predict_own

    folder = invocation.participant().home.task(task)
    if fine_tune is not None:
        set_fine_tuning(folder, on=fine_tune)
    found = predict_own(folder, last)
    rows = zip(found.at, found.predicted, found.actual, strict=True)
    cells = [[f"{c:.5g}" if isinstance(c, float) else c or "" for c in row] for row in rows]
    words = f"{found.words}\n{found.tuning_words}".rstrip()
    text = f"{table(['At', 'Predicted', 'Actual'], cells)}\n\n{words}"
    invocation.result(found.model_dump(mode="json"), text)


@participant.command()
@joined_task
@common
def pause(invocation: Invocation, task: str | None) -> None:
    """Sit out rounds until you resume. It is not held against you."""
    _set_intent(invocation, task, "pause", "is paused")


@participant.command()
@joined_task
@common
def resume(invocation: Invocation, task: str | None) -> None:
    """Take part again, after pausing or leaving."""
    _set_intent(invocation, task, "take-part", "goes on whenever `fedsense join` is running")


@participant.command()
@joined_task
@common
def leave(invocation: Invocation, task: str | None) -> None:
    """Stop taking part. Your receipts and earnings stay yours."""
    _set_intent(
        invocation, task, "leave", "goes on without you. What you earned can still be claimed"
    )


def _set_intent(invocation: Invocation, task: str | None, intent: str, outcome: str) -> None:
    from fedsense_participant.enrolment import Intent

    me = invocation.participant()
    me.set_intent(folder := me.home.task(task), Intent(intent))
    answer = {"task": folder.offer.task, "id": folder.name, "wish": intent}
    invocation.result(answer, f"Task {folder.offer.task} {outcome}.")


@participant.command()
@joined_task
@common
def verify(invocation: Invocation, task: str | None) -> None:
    """Check your receipts against the chain now. The status is 1 if anything is wrong."""
    found = invocation.participant().home.task(task).verify()
    rows = [(each.round, each.message) for each in found.receipts]
    text = table(["Round", "Receipt"], rows) if rows else "No receipts yet."
    answer = {"ok": not found.alerts, "alerts": found.alerts}
    answer |= found.model_dump(mode="json", exclude={"format"})
    invocation.result(answer, "\n".join([text, *found.alerts[: bool(found.rewritten)]]))
    if found.alerts:
        raise click.exceptions.Exit(1)


@participant.command()
@joined_task
@click.option("--round", "number", type=click.IntRange(1), required=True, help="The receipt's.")
@common
def dispute(invocation: Invocation, task: str | None, number: int) -> None:
    """Take a receipt to the contract, if it was left out or its round was never settled."""
    from fedsense_participant.rewards import disputes

    home = invocation.participant().home
    folder = home.task(task)
    found = disputes.dispute(folder.platform(), home.signer, folder.receipts, number)
    invocation.result(found.model_dump(mode="json"), found.message)


@participant.command()
@click.option("--url", help="A platform on which this key took part from another home.")
@common
def claim(invocation: Invocation, url: str | None) -> None:
    """Have all unclaimed earnings sent to your payout address."""

    me = invocation.participant()
    payout = me.home.profile.payout or me.home.address
    amount = me.claim_all([me.account_on(url)] if url else me.accounts())
    answer_claim(invocation, payout, amount)


@participant.command()
@click.argument("address", required=False)
@click.option("--own", is_flag=True, help="Go back to paying the home's own key.")
@common
def payout(invocation: Invocation, address: str | None, own: bool) -> None:
    """Show or set the address that claims pay."""
    home = invocation.participant().home
    if address and own:
        raise BadInputError("give an address or --own, not both")
    if address or own:
        home.set_payout(address)
    paid = home.profile.payout or home.address
    invocation.result({"payout": paid, "address": home.address}, f"Claims pay {paid}.")


@participant.command()
@click.argument("epsilon", type=float, required=False)
@click.option("--none", "lift", is_flag=True, help="Set no limit.")
@click.option("--per-reading", is_flag=True, help="EPSILON is for a single reading, not a window.")
@common
def budget(invocation: Invocation, epsilon: float | None, lift: bool, per_reading: bool) -> None:
    """Show or set the privacy budget of this home's readings, over all tasks.

    With a budget, agents stop before they pass it, and take no part in tasks that add no noise.
    """
    from fedsense_participant.privacy.recount import recount_home
    from fedsense_participant.privacy.visibility import visibility_by_task

    home = invocation.participant().home
    if lift and epsilon is not None:
        raise BadInputError("give a budget or --none, not both")
    if per_reading and epsilon is None:
        raise BadInputError("--per-reading goes with a budget, such as 8")
    if lift or epsilon is not None:
        home.budget.set_limit(epsilon, per_reading=per_reading)
    if recount_home(home.budget, home.path):
        note("Some tasks are out of reach, so they may have spent more than is shown.")
    balance, tasks = home.budget.balance(), visibility_by_task(home.budget, home.tasks())
    answer = {"budget": balance.limit, "spent": balance.spent, "left": balance.left}
    answer |= {"per_reading": balance.per_reading, "spent_per_reading": balance.spent_per_reading}
    text = "\n\n".join([balance.words, *(each.text for each in tasks)])
    invocation.result(
        answer | {"tasks": [each.model_dump(exclude={"spending": {"rounds"}}) for each in tasks]},
        text,
    )


@participant.command()
@click.argument("file", type=NEW_FILE)
@common
def backup(invocation: Invocation, file: Path) -> None:
    """Save your key as a standard keystore, under a password.

    The password is asked for, or taken from FEDSENSE_KEY_PASSWORD.
    """
    from fedsense.files import read_or_create
    from fedsense_participant.storage.keystore import to_keystore

    if file.exists():
        raise BadInputError(f"{file} exists, and may be the only copy of a key: name another file")
    home = invocation.participant().home
    read_or_create(file.absolute(), lambda: to_keystore(home.signer, _password(repeat=True)))
    home.note_backup()
    answer = {"file": str(file), "address": home.address}
    invocation.result(answer, f"Saved the key of {home.address} in {file}.")


@participant.command()
@click.argument("file", type=NEW_FILE)
@click.option("--replace", is_flag=True, help="Put the home's present key aside.")
@common
def restore(invocation: Invocation, file: Path, replace: bool) -> None:
    """Use the key in a keystore FILE. Given the address of a replaced key, go back to that."""
    from fedsense_participant.home import KeyInUseError
    from fedsense_participant.storage.keystore import LARGEST_KEYSTORE_BYTES, from_keystore

    home = invocation.participant().home
    if is_kept := home.has_key and str(file).lower() in home.kept_addresses():
        signer = home.kept_key(str(file))
    elif not file.is_file():
        raise BadInputError(f"there is no file {file}")
    else:
        with file.open("rb") as stream:
            signer = from_keystore(stream.read(LARGEST_KEYSTORE_BYTES), _password(repeat=False))
    try:
        home.adopt(signer, replace=replace or is_kept)
    except KeyInUseError as error:
        raise BadInputError(f"{error}. With --replace it is put aside, not deleted") from None
    if not is_kept:
        home.note_backup()
    invocation.result({"address": signer.address}, f"This home's key is now {signer.address}.")


def _password(*, repeat: bool) -> str:
    if password := os.environ.get("FEDSENSE_KEY_PASSWORD"):
        return password
    if not sys.stdin.isatty():
        raise BadInputError("with no terminal to ask at, put the password in FEDSENSE_KEY_PASSWORD")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=repeat, err=True))
