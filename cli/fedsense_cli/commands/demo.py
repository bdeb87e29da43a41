"""One command that shows the whole product."""

import signal

import click

from fedsense_cli.commands.lab import describe, read_fleet, run_and_audit
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import note, progress


@click.command()
@click.option("--exit", "then_exit", is_flag=True, help="Stop once the task is audited.")
@common
def demo(invocation: Invocation, then_exit: bool) -> None:
    """Start everything, run a task on real weather readings, and audit it."""
    from fedsense.files import private_folder
    from fedsense_lab.demo import write_demo
    from fedsense_ops.operators import owner_link
    from fedsense_ops.services.control import running
    from fedsense_platform.db.accounts import OWNER

    file = write_demo(private_folder(invocation.home / "demo"))
    with running(invocation.home, progress=progress) as settings:
        result = run_and_audit(settings, fleet := read_fleet(file, ()), OWNER)
        invocation.result(result.model_dump(), describe(result))
        if result.audit != "pass":
            raise click.exceptions.Exit(1)
        if then_exit:
            return

        from fedsense_client import Link
        from fedsense_lab.demo.participant import create_participant
        from fedsense_participant.web.server import serving

        link = Link(settings.local_url, result.task)
        with serving(create_participant(fleet, link, file.parent / "home")) as app:
            note(f"\nDashboard: {settings.url}/dashboard")
            note(f"  Sign in, once, at {owner_link(settings)}")
            note(f"Participant app: {app.url()}")
            note("  It is one of the demo's own participants, whose key is no secret.")
            note(f"Explorer: {settings.url}/explorer/tasks/{result.task}")
            note("Press Ctrl-C to stop.")
            signal.pause()
