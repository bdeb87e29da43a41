"""The architecture page tells the truth about the code."""

import re
import tomllib
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

from fedsense.round.pay import share_reward
from fedsense.rules.participation import Participation
from fedsense.wire.amounts import TOKEN
from tests.core.tasks import bare_methods

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_each_file_on_the_path_of_an_update_exists():
    named = re.findall(r"`(\w+): ([\w/.]+)`", PAGE)

    assert len(named) > 15
    assert [each for each in named if not list(ROOT.glob("{}/fedsense*/{}".format(*each)))] == []


def test_the_example_payout_rule_pays_as_it_says():
    module = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], module)
    methods, state = replace(bare_methods(reward_per_round=22), payout=module["Loyalty"]()), {}

    def paid(*payees):
        return share_reward(methods, Participation(selected=payees), payees, [0, 0], state)

    assert paid("a", "b") == [11 * TOKEN, 11 * TOKEN]
    assert paid("a", "c") == [12 * TOKEN, 10 * TOKEN]
    assert methods.payout.assured(methods.round_terms(3, 2, state))[0] <= 10 * TOKEN


def test_no_module_imports_itself_by_way_of_others():
    """import-linter compares siblings, and so misses a cycle through a package's `__init__`."""
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    graph = grimp.build_graph(*contracts["root_packages"], cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}

    assert "fedsense.round.run" in list(TopologicalSorter(imports).static_order())
