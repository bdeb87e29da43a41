"""The `fedsense` command: finds the subcommand, and turns each way of ending into a status."""

import pkgutil
import signal
import sys
from types import FrameType

import click

from fedsense.errors import BadInputError, FedsenseError
from fedsense_cli.options import Invocation, common

# Each command's name, and its "module:attribute" in fedsense_cli.commands.
COMMANDS: dict[str, str] = {
    "data": "data:data",
    "example-data": "example_data:example_data",
    "up": "services:up",
    "down": "services:down",
    "status": "services:status",
    "serve": "serve:serve",
    "backup": "maintenance:backup",
    "restore": "maintenance:restore",
    "reindex": "maintenance:reindex",
    "prune": "maintenance:prune",
    "withdraw": "maintenance:withdraw",
    "doctor": "maintenance:doctor",
    "demo": "demo:demo",
    "operator": "operator:operator",
    "run": "lab:run",
    "simulate": "lab:simulate",
    "study": "study:study",
    "bench": "bench:bench",
    "task": "task:task",
    "predict": "models:predict",
    "join": "join:join",
    "edge": "edge:edge",
    "peer": "peer:peer",
    "sensor": "sensor:sensor",
    "participant": "participant:participant",
    "audit": "audit:audit",
    "auditor": "auditor:auditor",
    "dispute": "disputes:dispute",
    "ledger": "ledger:ledger",
}

# What the `server` and `lab` extras bring, which a participant's installation leaves out.
_OPTIONAL_MODULES = {
    "alembic",
    "celery",
    "gunicorn",
    "matplotlib",
    "onnx",
    "onnxruntime",
    "pandapower",
    "rattler",
    "redis",
    "sklearn",
    "sqlalchemy",
}


class _Commands(click.Group):
    """Imports a command's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"fedsense_cli.commands.{COMMANDS[cmd_name]}")
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fedsense")
@common
def fedsense(invocation: Invocation) -> None:
    """Federated crowdsensing whose rounds anyone can audit from a blockchain."""


def main() -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _interrupt)
    # Known before parsing, so that a mistake in the arguments is answered in JSON too.
    invocation = Invocation(as_json="--json" in sys.argv[1:])
    try:
        sys.exit(fedsense.main(obj=invocation, prog_name="fedsense", standalone_mode=False))
    except click.Abort as abort:
        cause = abort.__cause__
        number = cause.args[0] if isinstance(cause, _Stopped) else signal.SIGINT
        message, status = "interrupted", 128 + number
    except click.ClickException as error:
        if isinstance(error, click.exceptions.NoArgsIsHelpError) and not invocation.as_json:
            error.show()
            sys.exit(error.exit_code)
        message, status = error.format_message(), BadInputError.exit_status
    except FedsenseError as error:
        message, status = str(error), error.exit_status
    except OSError as error:  # such as a full disk, or a folder that may not be written
        message, status = str(error), FedsenseError.exit_status
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name in _OPTIONAL_MODULES):
            invocation.failure(f"a fault in fedsense: {error!r}", FedsenseError.exit_status)
            raise
        message = f"this command needs {error.name}: install fedsense with its [all] extra"
        status = BadInputError.exit_status
    invocation.failure(message, status)
    sys.exit(status)


class _Stopped(KeyboardInterrupt):
    """A signal asked the command to end. It unwinds just as Ctrl-C does."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise _Stopped(number)
