"""Installing a test's own plug-ins, and simulating a small fleet under each topology."""

import numpy as np
import tomli_w

from fedsense.spec.task_file import read_task_file
from fedsense_lab.drivers import driver_for
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate_rounds

TOPOLOGIES = ["star", "edge", "forks", "coalitions"]
SITES, ROUNDS = 8, 4


def install(monkeypatch, folder, **families):
    """Each keyword is a family, and maps names to the classes that a package would register."""
    package = folder / "plug_ins-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: plug-ins\nVersion: 1\n")
    lines = []
    for family, members in families.items():
        lines.append(f"[fedsense.{family}]")
        lines += [f"{name} = {it.__module__}:{it.__name__}" for name, it in members.items()]
    (package / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(folder)


def simulated(folder, topology, **changes):
    """The fleet, each round's record, and each site's last model.

    Half of the sites' readings drift and half alternate, so that forks find two populations.
    """
    for at in range(SITES):
        noise, values = np.random.default_rng(at).normal(0, 0.3, 300), [0.0]
        for each in noise:
            values.append((0.95 if at % 2 else -0.95) * values[-1] + each)
        (folder / f"home-{at}.csv").write_text("\n".join(["net", *map(str, values), ""]))
    task = {
        "name": "Net demand",
        "kind": "forecast",
        "rounds": ROUNDS,
        "topology": topology,
        "data": {"features": ["net"], "target": "net", "window": 2, "reference_rows": 50},
        "model": {"hidden": [8]},
        "train": {"optimizer": "sgd", "lr": 0.05, "steps": 10},
        "defence": {"name": "none"},
        "fleet": {"files": "home-*.csv", "places": [[10 * at, 0] for at in range(SITES)]},
    }
    (folder / "task.toml").write_text(tomli_w.dumps(task | changes))
    fleet = assemble_fleet(read_task_file(folder / "task.toml"))
    driver = driver_for(fleet)
    records, models = zip(*simulate_rounds(fleet, driver=driver), strict=True)
    return fleet, records, [driver.model_of(site, models[-1]) for site in fleet.active]
