"""Benchmarks of a whole platform. Each starts its own, in a home that is then thrown away."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from fedsense.errors import BadInputError
from fedsense_benchmarks.harness import (
    chain_program,
    count,
    counting_rounds,
    forget_own_services,
    mnist_folder,
    prefer_cpu,
    show,
    throwaway_platform,
)
from fedsense_cli.commands.lab import overrides, read_fleet, task_file
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import note, progress

_AFTER_THE_FIRST = "Rounds that are measured, after the first."
_HOSTS = "Processes that host the agents."


@click.command("round")
@click.option(
    "--workload",
    type=click.Choice(["small", "large"]),
    default="small",
    show_default=True,
    help="An epoch of an MLP on 500 MNIST images each, or a 10 MB model and no training.",
)
@count("--agents", 10, "Each has its own process, as Flower's clients do.", least=2)
@count("--rounds", 20, "Rounds that are measured.")
@count("--warm-up", 3, "Rounds before those.")
@chain_program
@click.option(
    "--flower",
    "python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python that has flwr and torch. It is run with no network.",
)
@click.option(
    "--runtime",
    "runtimes",
    type=click.Choice(["fastest", "current"]),
    multiple=True,
    default=["fastest"],
    show_default=True,
    help="Flower's start_server, or its SuperLink and SuperNodes. Repeatable.",
)
@mnist_folder
@common
def whole_round(
    invocation: Invocation,
    workload: str,
    agents: int,
    rounds: int,
    warm_up: int,
    chain: str,
    python: Path | None,
    runtimes: tuple[str, ...],
    mnist: Path,
) -> None:
    """Time an audited round, beside Flower's and a plain loop."""
    from fedsense_benchmarks import workloads
    from fedsense_benchmarks.flower import Flower
    from fedsense_benchmarks.system.rounds import measure_peers, measure_round

    flower = Flower(python) if python else None
    work = workloads.small(agents, mnist) if workload == "small" else workloads.untrained(agents)
    with throwaway_platform(chain) as running, counting_rounds(warm_up + rounds) as on_round:
        ours = measure_round(running.platform, work, rounds, warm_up, on_round)
    note("Timing the peers, with our services stopped.")
    peers = measure_peers(work, rounds, warm_up, flower, runtimes)
    setting = {"workload": workload, "agents": agents, "chain": chain}
    ratios = {who: ours["seconds"] / seconds for who, seconds in peers.items()}
    figures = {**setting, **ours, "peer_seconds": peers, "ours_over": ratios}
    show(invocation, figures | ({"flower": flower.version} if flower else {}))


@click.command()
@count("--agents", (100, 1000), "Repeatable. Ratios are to the fewest.")
@count("--rounds", 3, _AFTER_THE_FIRST)
@count("--processes", 4, _HOSTS)
@chain_program
@mnist_folder
@common
def scale(
    invocation: Invocation,
    agents: tuple[int, ...],
    rounds: int,
    processes: int,
    chain: str,
    mnist: Path,
) -> None:
    """Time rounds of more and more agents, and weigh the platform's processes."""
    from fedsense_benchmarks.system.scale import measure_scale
    from fedsense_benchmarks.workloads import small

    work = small(max(agents), mnist)
    with throwaway_platform(chain) as running, counting_rounds(1 + rounds) as on_round:
        found = measure_scale(
            running.platform, running.services, work, agents, rounds, processes, on_round
        )
    show(invocation, {"chain": chain, "agents": found}, by="agents")


@click.command()
@count("--updates", 500, "In each round.")
@count("--rounds", 6, least=2)
@count("--processes", 2, _HOSTS)
@chain_program
@common
def memory(invocation: Invocation, updates: int, rounds: int, processes: int, chain: str) -> None:
    """Weigh the worker in each round of a 10 MB model.

    Each update leaves 5 MB in the database and 5 MB on IPFS, in the temporary folder.
    """
    from fedsense_benchmarks.system.scale import measure_memory
    from fedsense_benchmarks.workloads import untrained

    with throwaway_platform(chain) as running, counting_rounds(rounds) as on_round:
        worker, work = running.services["worker"], untrained(updates)
        found = measure_memory(running.platform, worker, work, rounds, processes, on_round)
    show(invocation, found)


@click.command()
@count("--participants", (30, 100, 300), "Repeatable.")
@count("--rounds", 3, _AFTER_THE_FIRST)
@chain_program
@common
def gas(invocation: Invocation, participants: tuple[int, ...], rounds: int, chain: str) -> None:
    """Count the gas of every transaction, for each participant and round."""
    from fedsense_benchmarks.system.gas import measure_gas
    from fedsense_benchmarks.workloads import SMALL_HIDDEN, untrained

    with throwaway_platform(chain) as running, counting_rounds(1 + rounds) as on_round:
        found = {
            size: measure_gas(running.platform, untrained(size, SMALL_HIDDEN), rounds, on_round)
            for size in participants
        }
    show(invocation, {"chain": chain, "participants": found}, by="participants")


@click.command()
@task_file
@overrides
@chain_program
@common
def audit(invocation: Invocation, file: Path, overrides: tuple[str, ...], chain: str) -> None:
    """Time a task's public and full audits, beside its rounds."""
    read_fleet(file, overrides)  # a mistake is told before any service starts
    from fedsense_benchmarks.system.audit import measure_audit

    with throwaway_platform(chain) as running:
        found = measure_audit(running.platform, file, overrides)
    show(invocation, found)


@click.command()
@count("--seconds", 60, "How long to watch.")
@chain_program
@common
def idle(invocation: Invocation, seconds: int, chain: str) -> None:
    """Time --help, and measure what an idle platform and agent take of a core."""
    from fedsense_benchmarks.system.idle import measure_idle, measure_start

    start = measure_start()
    with throwaway_platform(chain) as running:
        programs = running.services | {"whole platform": running.supervisor}
        shares = measure_idle(running.platform, programs, seconds)
    show(invocation, {"start_seconds": start, "percent_of_a_core": shares})


@click.command()
@count("--kills", 100, "How many faults.")
@click.option(
    "--fault",
    "faults",
    metavar="NAME",
    multiple=True,
    help="Repeatable: chain, ipfs, redis, web, worker or agent is killed; power is cut; the chain "
    "loses its tail; restore; an object is unpinned, or lost for good. [default: all]",
)
@count("--burst", 1, "Kills that follow each other without waiting for the task to move again.")
@count("--seed", 1, least=0)
@common
def chaos(
    invocation: Invocation, kills: int, faults: tuple[str, ...], burst: int, seed: int
) -> None:
    """Bring random faults on a platform, and check that nothing is lost, paid twice or stuck."""
    from fedsense_benchmarks.chaos import run_chaos
    from fedsense_benchmarks.chaos.deployment import new_deployment
    from fedsense_benchmarks.chaos.faults import FAULTS

    if unknown := set(faults) - set(FAULTS):
        raise BadInputError(f"there is no fault {min(unknown)!r}: choose from {', '.join(FAULTS)}")
    prefer_cpu()
    forget_own_services()
    with (
        TemporaryDirectory(prefix="fedsense-chaos-") as folder,
        new_deployment(Path(folder), {}, with_disk="power" in (faults or FAULTS)) as deployment,
        progress("Faults", kills) as bar,
    ):
        if "power" in faults and deployment.disk is None:
            raise BadInputError("--fault power needs the right to mount a disk image")
        chosen = faults or [each for each in FAULTS if deployment.disk or each != "power"]
        found = run_chaos(
            deployment, chosen, kills, seed, burst, lambda done: bar.update(done=done)
        )
    for finding in found["findings"]:
        note(finding)
    show(invocation, found)
    if not found["ok"]:
        raise click.exceptions.Exit(1)


COMMANDS = (whole_round, scale, memory, gas, audit, idle, chaos)
