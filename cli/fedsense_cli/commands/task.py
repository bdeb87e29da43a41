"""An operator's actions."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense_cli.commands.lab import caution, overrides, task_file
from fedsense_cli.commands.members import invitations, invite, members, remove, revoke
from fedsense_cli.commands.templates import new
from fedsense_cli.options import Invocation, common, platform_url, task_id
from fedsense_cli.output import at_a_terminal, table

if TYPE_CHECKING:
    from fedsense.api import TaskInfo


@click.group(commands=[new, invite, invitations, revoke, members, remove])
@common
def task(invocation: Invocation) -> None:
    """Publish and steer tasks."""


@task.command()
@task_file
@overrides
@click.option("--yes", is_flag=True, help="At a terminal, do not stop to ask after a caution.")
@platform_url
@common
def publish(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], yes: bool, url: str | None
) -> None:
    """Publish a task file, with its escrow."""
    from fedsense.spec.task_file import read_task_file
    from fedsense_client.platform import draft_file

    # A mistake in the file is worth telling even while the platform is down.
    read_task_file(file, overrides)
    with invocation.as_operator(url) as platform:
        draft = draft_file(file, overrides)
        if caution(draft.definition) and not yes and at_a_terminal():
            click.confirm("Publish it?", abort=True, err=True)
        info = platform.publish(draft)
    hint = f"Invite participants with: fedsense task invite {info.id}"
    invocation.result(_fields(info), f"Published task {info.id}, {info.name}.\n{hint}")


@task.command("list")
@platform_url
@common
def list_tasks(invocation: Invocation, url: str | None) -> None:
    """List the platform's tasks."""
    tasks = invocation.platform(url).tasks()
    rows = [(each.id, each.name, each.status, f"{each.completed}/{each.rounds}") for each in tasks]
    text = table(["ID", "Name", "Status", "Rounds"], rows) if tasks else "No tasks yet."
    invocation.result({"tasks": [_fields(each) for each in tasks]}, text)


@task.command()
@task_id
@platform_url
@common
def show(invocation: Invocation, task_id: int, url: str | None) -> None:
    """Show a task and its rounds."""
    from fedsense.wire.amounts import format_amount

    platform = invocation.platform(url)
    info, rounds = platform.task(task_id), platform.rounds(task_id)
    rows = [
        (
            each.number,
            "void" if each.void else f"{each.accepted}/{each.selected}",
            "" if each.score is None else f"{each.score:.4g}",
            format_amount(each.paid),
            f"{each.gas_used:,}",
            f"{each.seconds:.2f}",
        )
        for each in rounds
    ]
    history = table(["Round", "Accepted", "Score", "Paid", "Gas", "Seconds"], rows) if rows else ""
    fields = _fields(info) | {"history": [each.model_dump(mode="json") for each in rounds]}
    invocation.result(fields, f"{_headline(info)}\n{history}".rstrip())


@task.command()
@task_id
@platform_url
@common
def pause(invocation: Invocation, task_id: int, url: str | None) -> None:
    """Let the open round finish, and open no other."""
    with invocation.as_operator(url, task_id) as platform:
        _answer(invocation, platform.pause(task_id))


@task.command()
@task_id
@platform_url
@common
def resume(invocation: Invocation, task_id: int, url: str | None) -> None:
    """Go on after a pause."""
    with invocation.as_operator(url, task_id) as platform:
        _answer(invocation, platform.resume(task_id))


@task.command("top-up")
@task_id
@click.argument("rounds", type=click.IntRange(1))
@platform_url
@common
def top_up(invocation: Invocation, task_id: int, rounds: int, url: str | None) -> None:
    """Add rounds, and the escrow for them."""
    with invocation.as_operator(url, task_id) as platform:
        _answer(invocation, platform.top_up(task_id, rounds))


@task.command()
@task_id
@platform_url
@common
def stop(invocation: Invocation, task_id: int, url: str | None) -> None:
    """Settle the open round, end the task and refund its escrow."""
    from fedsense_client.transport import RESTART_SECONDS

    with invocation.as_operator(url, task_id) as platform:
        info = platform.stop(task_id)
        platform.http.patience = RESTART_SECONDS
        # Wait for the open round, and for the empty one that may follow it to end the task.
        for _ in range(2):
            info = platform.watch(task_id, info.settled)
    _answer(invocation, info)


@task.command()
@task_id
@click.option("--round", "number", type=int, help="The model after this round. [default: latest]")
@click.option(
    "-o",
    "--output",
    "--out",
    type=click.Path(path_type=Path),
    default=".",
    help="A folder, or the model file's name. [default: task-ID-round-N.safetensors]",
)
@click.option("--group", type=int, help="In a task that forks, this group's own model.")
@click.option("--quantise", "--quantize", is_flag=True, help="8-bit weights in the ONNX file.")
@click.option("--onnx/--no-onnx", default=True, help="Whether to write the ONNX file too.")
@click.option("--replace", "--force", is_flag=True, help="Replace files that exist.")
@platform_url
@common
def export(
    invocation: Invocation,
    task_id: int,
    number: int | None,
    output: Path,
    group: int | None,
    quantise: bool,
    onnx: bool,
    replace: bool,
    url: str | None,
) -> None:
    """Write a task's model as one self-contained file, and as ONNX."""
    from fedsense.topologies import TOPOLOGIES

    exported = invocation.platform(url).export(task_id, number, group)
    provenance = exported.card.provenance
    if output.is_dir():
        of_group = "" if group is None else f"-group-{group}"
        output /= f"task-{task_id}-round-{provenance.round}{of_group}"
    paths = [str(at) for at in exported.save(output, onnx=onnx, quantise=quantise, replace=replace)]
    fields = {
        "model": paths[0],
        "onnx": paths[1] if onnx else None,
        "model_sha256": exported.card.model_sha256,
    }
    hint = f"Predict with: fedsense predict {shlex.quote(paths[0])} DATA"
    if group is None:
        hint = "\n".join([*TOPOLOGIES.pick(exported.card.settings.topology).notices.export, hint])
    invocation.result(fields | provenance.model_dump(), f"Wrote {' and '.join(paths)}.\n{hint}")


@task.command()
@task_id
@click.argument("edge_id", metavar="EDGE")
@click.option("--dismiss", is_flag=True, help="Take nothing more from it. It keeps the task's key.")
@platform_url
@common
def edge(
    invocation: Invocation, task_id: int, edge_id: str, dismiss: bool, url: str | None
) -> None:
    """Name an edge, by the id that `fedsense edge` prints. It can then read every update."""
    from fedsense_node.edge.uplink import dismiss_edge, name_edge

    address = edge_id.partition(":")[0].lower()
    with invocation.as_operator(url, task_id) as platform:
        if dismiss:
            dismiss_edge(platform, task_id, address)
        else:
            name_edge(platform, task_id, edge_id)
    told = f"{address} is {'no longer ' * dismiss}an edge of task {task_id}."
    invocation.result({"edge": address, "dismissed": dismiss}, told)


def _answer(invocation: Invocation, info: "TaskInfo") -> None:
    invocation.result(_fields(info), _headline(info))


def _fields(info: "TaskInfo") -> dict[str, object]:
    return {"task": info.id, **info.model_dump(mode="json")}


def _headline(info: "TaskInfo") -> str:
    note = f" ({info.note})" if info.note else ""
    done = f"{info.completed} of {info.rounds} rounds done"
    return f"Task {info.id}, {info.name}: {info.status}{note}, {done}."
