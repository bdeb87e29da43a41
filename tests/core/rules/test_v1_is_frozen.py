"""Stored bundles miss a changed threshold where no figure lies near it. This test does not."""

import ast
from hashlib import sha256
from importlib.resources import files

NUMBERS = "7bb2d5214a8ba961"


def test_the_filter_of_rules_version_1_keeps_its_numbers():
    """If this fails, put the change in a new version of the rules instead."""
    sources = [it for it in files("fedsense.rules.v1").iterdir() if it.name.endswith(".py")]
    numbers = [
        node.value
        for source in sorted(sources, key=str)
        for node in ast.walk(ast.parse(source.read_bytes()))
        if isinstance(node, ast.Constant) and type(node.value) in (int, float)
    ]
    assert sha256(repr(numbers).encode()).hexdigest()[:16] == NUMBERS
