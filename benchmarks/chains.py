"""A step of a workflow, in chains that differ in their length and in how many earlier steps each one names."""

import statistics

import compare
import stage

CHAINS = {"short": (20, False), "long": (200, False), "dense": (200, True)}


def chain(length: int, dense: bool) -> dict[str, object]:
    names = [f"step-{number}" for number in range(length)]
    after = [names[0 if dense else max(0, at - 1) : at] for at in range(length)]
    return {"steps": {name: {"run": "true", "after": earlier} for name, earlier in zip(names, after, strict=True)}}


def measure(rounds: int = 3) -> dict[str, float]:
    """Milliseconds a step, from the submit to the result. The short chain runs as many steps in all as the others."""
    taken: dict[str, list[float]] = {name: [] for name in CHAINS}
    with stage.service() as fleet:
        fleet.worker("worker")
        http = stage.Http(fleet)
        compare.run(http, "/workflows", chain(20, False))
        for _ in range(rounds):
            for name, (length, dense) in CHAINS.items():
                body = chain(length, dense)
                ms = stage.median_ms(lambda body=body: compare.run(http, "/workflows", body), 200 // length)
                taken[name].append(ms / length)
    return {name: statistics.median(each) for name, each in taken.items()}


if __name__ == "__main__":
    stage.report(measure())
