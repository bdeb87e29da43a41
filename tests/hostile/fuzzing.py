"""Seeded damage to valid input, and a cap on the memory that reading it may take."""

import copy
import os
import resource
from contextlib import contextmanager

import psutil
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

# FEDSENSE_TEST_EFFORT=12 tries twelve times as many examples.
EFFORT = int(os.environ.get("FEDSENSE_TEST_EFFORT", "1"))

ODD_VALUES = st.sampled_from(
    [
        *(0, 1, -1, 2, 10**6, 2**31, 2**32, 2**63, 2**256, 10**400, 0.5, 1e-300, 1e308),
        *(True, "", " ", "\0", "é", "../../x", "os:system", "9" * 400 + "d", "0001-01-01T00:00:00"),
        *([], {}, [[]], [0], ["", ""], [10**6] * 2, {"": {}}),
    ]
)
JSON_VALUES = ODD_VALUES | st.none()


def seeded(examples):
    return settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def _places(node, path=()):
    keys = node if isinstance(node, dict) else range(min(len(node), 2))
    for key in keys:
        yield (*path, key)
        if isinstance(node[key], dict | list):
            yield from _places(node[key], (*path, key))


@st.composite
def altered(draw, document, values=ODD_VALUES):
    """A copy with one or two values replaced or removed."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        *path, last = draw(st.sampled_from(list(_places(document))))
        parent = document
        for key in path:
            parent = parent[key]
        if draw(st.integers(0, 7)) == 7:
            del parent[last]
        else:
            parent[last] = copy.deepcopy(draw(values))
    return document


@st.composite
def damaged(draw, content, within=None):
    """A copy with a few bytes overwritten, put in or cut out, at a place `within` a range."""
    at = draw(st.sampled_from(within or range(len(content))))
    new = draw(st.binary(max_size=8) | st.just(b"\xff" * 4))
    return content[:at] + new + content[at + draw(st.sampled_from([len(new), 0, 1, 10**9])) :]


@contextmanager
def capped_memory(more=1 << 30):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + more, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
