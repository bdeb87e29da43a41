"""A task file's fleet: who holds which examples, who attacks, and what is kept for testing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from glob import glob
from itertools import islice
from pathlib import Path

import numpy as np

from fedsense.data.column_defaults import with_quantities
from fedsense.data.examples import Categories, Examples, concatenate
from fedsense.data.loading import load_examples, load_split
from fedsense.errors import BadInputError
from fedsense.kinds import KINDS
from fedsense.privacy.floor import can_take_part, fewest_examples
from fedsense.spec.published import TaskDefinition
from fedsense.spec.seeds import derive, generator
from fedsense.spec.settings import DefenceChoice, TaskSettings
from fedsense.spec.task_file import TaskFile
from fedsense.spec.versions import newest_rules
from fedsense.task.draft import Draft, draft_task
from fedsense.training.problem import Problem
from fedsense.wire.signatures import Signer
from fedsense_lab.attacks import attack_for
from fedsense_lab.attacks.base import Attack
from fedsense_lab.devices import ORDINARY, Device, assign_devices
from fedsense_lab.drafts import with_settings
from fedsense_lab.fleet_settings import Attackers, FleetSettings, Uneven
from fedsense_lab.locations import located
from fedsense_lab.partitions import PARTITIONS
from fedsense_lab.populations import planted

# Set aside to fit the scaler when a task wants no validation sample.
_SCALER_ROWS = 1000

# The defence that knows who attacks. It is no rule of a round, so nobody can publish it.
ORACLE = "oracle"


@dataclass(frozen=True, eq=False)
class Site:
    name: str
    signer: Signer
    train: Examples
    test: Examples | None
    attackers: Attackers | None = None
    attack: Attack | None = None
    offline: float = 0.0
    joins: int = 1
    device: Device = ORDINARY

    @property
    def address(self) -> str:
        return self.signer.address

    def attacks_in(self, round_number: int) -> bool:
        if self.attackers is None or self.attack is None:
            return False
        return self.attack.is_active(round_number - self.attackers.from_round)

    def online_in(self, round_number: int) -> bool:
        if round_number < self.joins or not self.offline:
            return round_number >= self.joins
        return generator(self.address, "online", round_number).random() >= self.offline


@dataclass(frozen=True, eq=False)
class Fleet:
    settings: FleetSettings
    draft: Draft
    sites: Sequence[Site]
    test: Examples
    oracle: bool = False
    # For studies and benchmarks that cut sites down below what an agent would train on.
    all_take_part: bool = False

    @cached_property
    def active(self) -> list[Site]:
        """Those with enough examples to take part."""
        definition = self.draft.definition
        return [
            it for it in self.sites if self.all_take_part or can_take_part(definition, it.train)
        ]

    def with_settings(self, **changes: object) -> "Fleet":
        return replace(self, draft=with_settings(self.draft, **changes))


def assemble_fleet(
    task: TaskFile, *, simulated: bool = False, all_take_part: bool = False
) -> Fleet:
    """Only a `simulated` fleet may have the oracle, or sites that miss rounds at random."""
    if not task.fleet:
        raise BadInputError("the task file has no [fleet] table to say who takes part")
    fleet = FleetSettings.parse(task.fleet, "task", within="fleet")
    oracle = task.settings.defence.name == ORACLE
    if oracle and not simulated:
        raise BadInputError("the oracle defence knows who attacks, so only simulate can use it")
    is_late = any(it.joins > 1 for group in (fleet.attackers, fleet.uneven) for it in group)
    if (is_late or any(it.offline for it in fleet.uneven)) and not simulated:
        raise BadInputError("only simulate can take members offline, or have them join late")
    attacks = [attack_for(attackers, task.folder) for attackers in fleet.attackers]
    data = task.settings.data

    def load(path: Path, categories: Categories | None) -> tuple[Examples, Examples | None]:
        if fleet.test_files:
            return load_examples(path, data, categories=categories), None
        return load_split(path, data, fleet.test_share, categories=categories)

    reference = load(task.reference, None)[0] if task.reference else None
    categories = None if reference is None else reference.categories
    data = data if reference is None else with_quantities(data, reference)
    names, trains, tests = [], [], []
    for path in _matches(task, fleet.files, "fleet.files"):
        train, test = load(path, categories)
        data, categories = with_quantities(data, train), train.categories
        names.append(path.name)
        trains.append(train)
        tests.append(test)
    task = replace(task, settings=task.settings.model_copy(update={"data": data}))
    pooled_test = concatenate(
        [
            load_examples(path, data, categories=categories)
            for path in _matches(task, fleet.test_files, "fleet.test_files")
        ]
        if fleet.test_files
        else [test for test in tests if test is not None]
    )
    if not len(pooled_test):
        raise BadInputError("the fleet's test data gives no examples")
    # On a platform, participants' readings would become public for good.
    pool = concatenate(trains) if data.shared_rows and simulated else None
    shared = load(task.shared, categories)[0] if task.shared else pool
    if reference is None and (data.reference_rows or not data.ranges):
        reference, trains = _set_aside(task.settings, trains, fleet.seed)

    sites, pooled_test = _in_populations(fleet, _sites(fleet, names, trains, tests), pooled_test)
    settings = task.settings
    if oracle:
        settings = settings.model_copy(update={"defence": DefenceChoice(name="none")})
    outline = _outline(settings, reference)
    able = [at for at, it in enumerate(sites) if all_take_part or can_take_part(outline, it.train)]
    sites = _with_devices(_with_roles(sites, fleet, attacks, able), fleet, task)
    sites += _under_more_keys(sites)
    # Cutting an uneven site's examples may have left it too few.
    count = sum(all_take_part or can_take_part(outline, site.train) for site in sites)
    settings = _for_fleet(outline, count, len(sites))
    draft = draft_task(settings, reference, fleet.seed, shared=shared, pretrained=task.pretrained)
    return Fleet(fleet, draft, sites, pooled_test, oracle, all_take_part)


def _outline(settings: TaskSettings, reference: Examples | None) -> TaskDefinition:
    """Enough of the task to tell who meets the privacy floor, before it can be drafted."""
    problem = Problem(settings, KINDS.member(settings.kind).schema_for(settings, reference))
    model = settings.model.completed_by(problem.architecture)
    return TaskDefinition(
        settings=settings.model_copy(update={"model": model}),
        seed=0,
        rules_version=newest_rules(),
        data_schema=problem.schema,
        sizes=problem.sizes,
        has_reference=reference is not None,
    )


def _matches(task: TaskFile, pattern: str, key: str) -> list[Path]:
    """The reference is neither a participant nor a test site."""
    found = [task.folder / name for name in sorted(glob(pattern, root_dir=task.folder))]  # noqa: PTH207 (Path.glob refuses absolute patterns)
    paths = [path for path in found if not (task.reference and path.samefile(task.reference))]
    if not paths:
        raise BadInputError(f"{key} = {pattern!r} matches no file from {task.folder.resolve()}")
    return paths


def _set_aside(
    settings: TaskSettings, trains: list[Examples], seed: int
) -> tuple[Examples, list[Examples]]:
    pool = concatenate(trains)
    count = min(settings.data.reference_rows or _SCALER_ROWS, len(pool) // 4)
    drawn = KINDS.member(settings.kind).draw(pool, count, generator(seed, "set aside"))
    kept = np.ones(len(pool), np.bool_)
    kept[drawn] = False
    masks = np.split(kept, np.cumsum([len(train) for train in trains])[:-1])
    rest = [train.take(np.flatnonzero(mask)) for train, mask in zip(trains, masks, strict=True)]
    return pool.take(drawn).compact(), rest


def _sites(
    fleet: FleetSettings, names: list[str], trains: list[Examples], tests: list[Examples | None]
) -> list[Site]:
    if fleet.partition == "file":
        if (fleet.size or 0) > len(names):
            raise BadInputError(f"fleet.size is {fleet.size}, and there are {len(names)} files")
        holdings = list(zip(names, trains, tests, strict=True))[: fleet.size]
    else:
        pool = concatenate(trains)
        shares = PARTITIONS[fleet.partition](pool, fleet, generator(fleet.seed, "partition"))
        holdings = [
            (f"participant {number}", pool.take(share[: fleet.rows]).compact(), None)
            for number, share in enumerate(shares, 1)
        ]
    return [
        Site(name, Signer(derive(fleet.seed, "key", at)), train.take(slice(fleet.rows)), test)
        for at, (name, train, test) in enumerate(holdings)
    ]


def _in_populations(
    fleet: FleetSettings, sites: list[Site], test: Examples
) -> tuple[list[Site], Examples]:
    if fleet.populations is None:
        return sites, test
    own = planted(fleet.populations, [(site.train, site.test) for site in sites], test)
    sites = [replace(site, train=a, test=b) for site, (a, b) in zip(sites, own, strict=True)]
    return sites, concatenate([test for _, test in own])


def _with_roles(
    sites: list[Site], fleet: FleetSettings, attacks: Sequence[Attack], able: list[int]
) -> list[Site]:
    hostile = sum(attackers.count for attackers in fleet.attackers)
    if hostile and hostile >= len(able):
        raise BadInputError(f"fleet.attackers takes {hostile} of a fleet of {len(able)}")
    if (uneven := sum(each.count for each in fleet.uneven)) > len(able) - hostile:
        raise BadInputError(f"fleet.uneven takes {uneven} of {len(able) - hostile} honest members")
    drawn = iter(generator(fleet.seed, "attackers").permutation(able).tolist())
    for attackers, attack in zip(fleet.attackers, attacks, strict=True):
        for at in islice(drawn, attackers.count):
            sites[at] = replace(
                sites[at], attackers=attackers, attack=attack, joins=attackers.joins
            )
    for each in fleet.uneven:
        for at in islice(drawn, each.count):
            train = _cut(sites[at].train, each)
            sites[at] = replace(sites[at], train=train, offline=each.offline, joins=each.joins)
    return sites


def _under_more_keys(sites: list[Site]) -> list[Site]:
    return [
        replace(site, name=f"{site.name}, key {n}", signer=Signer(derive(site.name, n)), test=None)
        for site in sites
        if site.attackers
        for n in range(2, site.attackers.keys + 1)
    ]


def _with_devices(sites: list[Site], fleet: FleetSettings, task: TaskFile) -> list[Site]:
    devices = assign_devices(fleet.devices, len(sites), fleet.seed)
    if fleet.partition == "file":
        homes = zip(devices, _matches(task, fleet.files, "fleet.files"), strict=False)
        devices = [located(device, path, task.settings) for device, path in homes]
    return [replace(site, device=device) for site, device in zip(sites, devices, strict=True)]


def _cut(examples: Examples, uneven: Uneven) -> Examples:
    if uneven.hours:
        if examples.times is None:
            raise BadInputError("the hours of fleet.uneven need data.time")
        start, end = uneven.hours
        since_start = (examples.times.astype("datetime64[h]").astype(np.int64) - start) % 24
        examples = examples.take(np.flatnonzero(since_start <= (end - start - 1) % 24))
    return examples.take(slice(uneven.rows))


def _for_fleet(outline: TaskDefinition, able: int, size: int) -> TaskSettings:
    """Runs repeat, as the task waits for the whole fleet and trusts no other operator."""
    settings = outline.settings
    stated = settings.model_fields_set
    needed = max(
        getattr(settings, key) if key in stated else 1
        for key in ("min_updates", "min_participants")
    )
    if able < needed:
        raise BadInputError(
            f"the task needs {needed} participants, and {able} of the fleet's {size} have "
            f"the {fewest_examples(outline):,} different examples that data.min_windows and the "
            "privacy floor ask for"
        )
    changes = {"min_participants": able, "min_updates": min(settings.min_updates, able)}
    return settings.model_copy(update={**changes, "trusted_operators": ()})
