"""What every command shares: a quick `--help`, errors in JSON, and safe output."""

import pytest

from fedsense_cli import output


def test_help_imports_nothing_heavy(cli):
    done = cli("--help", env={"PYTHONPROFILEIMPORTTIME": 1})

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "status" in done.stdout
    assert "click" in imported
    assert not imported & {"flask", "numpy", "pydantic", "requests", "rich", "torch", "web3"}


@pytest.mark.parametrize("arguments", [("--json", "nope"), ("up", "--port", "x", "--json")])
def test_usage_mistake_is_one_json_object(cli, arguments):
    done = cli(*arguments)

    assert done.status == done.json["status"] == 2
    assert done.stderr == f"Error: {done.json['error']}\n"


def test_users_text_is_shown_and_not_obeyed(capsys):
    text = "[/bold] :smile: \x1b[2J\r"
    shown = r"[/bold] :smile: \x1b[2J\r"

    output.Output().result({}, output.table(["name"], [[text + "\nforged row"]]))
    with output.progress(text) as bar:
        bar.advance()

    printed = capsys.readouterr()
    assert printed.out.splitlines() == ["name", f"{shown} forged row"]
    assert shown in printed.err
