"""The versions of the rules. A task keeps the one under which it was published."""

from fedsense.errors import BadInputError

# For each version, the methods that it changes or adds, as {family: {name: "module:Class"}}.
# It has the rest from the version before, and the first has those that each `Family` lists.
# The families are those that `load_methods` looks up. A topology brings the round and its judge.
RULES_VERSIONS: dict[int, dict[str, dict[str, str]]] = {
    1: {},
    2: {
        "defence": {
            "default": "fedsense.rules.v2.defence:LayeredFilter",
            "version-1": "fedsense.rules.v2.earlier_filter:Version1",
        },
        "payout": {
            "marginal": "fedsense.rules.v2.bonus:Marginal",
            "shapley": "fedsense.rules.v2.bonus:Shapley",
        },
    },
}


class NewerVersionError(BadInputError):
    """A task is of a version that came after this release."""


def newest_rules() -> int:
    return max(RULES_VERSIONS)


def changed_methods(family: str, version: int) -> dict[str, str]:
    expect_known("rules version", version, newest_rules())
    changes = (RULES_VERSIONS[each].get(family, {}) for each in range(1, version + 1))
    return {name: target for change in changes for name, target in change.items()}


def expect_known(what: str, version: object, newest: int) -> None:
    if isinstance(version, int) and version > newest:
        raise NewerVersionError(
            f"this task needs a newer fedsense: it has {what} {version!s:.20}, and this one knows "
            f"up to {newest}"
        )
