"""Commands do without the libraries that they have no use for, which take most of their time."""

import subprocess
import sys

import pytest

RUN = "from fedsense_cli.main import main; main()"


def without(modules, code, *arguments, cwd=None):
    absent = f"import sys; sys.modules.update(dict.fromkeys({modules.split()}))"
    command = [sys.executable, "-c", f"{absent}; {code}", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["participant payout", "sensor list", "auditor new own.key"])
def test_a_command_that_reads_no_data_and_no_chain(command, tmp_path):
    heavy = "torch polars web3 eth_account scipy sqlalchemy"
    without(heavy, RUN, *command.split(), "--home=home", cwd=tmp_path)


def test_reindexing_needs_no_torch():
    without("torch", "import fedsense_platform.recovery.reindex")
