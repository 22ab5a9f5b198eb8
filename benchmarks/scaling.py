"""Jobs that sleep, on one to eight workers. Each gets as many jobs, so linear scaling keeps the time the same."""

import stage

SLOTS = 4
ROUNDS = 8


def jobs_a_second(workers: int) -> float:
    with stage.service() as fleet:
        for number in range(workers):
            fleet.worker(f"worker-{number}", "--job-slots", SLOTS)

        def work(rounds: int) -> None:
            stage.submit_each(fleet, "/jobs", {"command": "sleep 1"}, workers * SLOTS * rounds)
            stage.await_all(fleet)

        work(1)
        seconds = stage.timed(lambda: work(ROUNDS))
        stage.check_all_succeeded(fleet, workers * SLOTS * ROUNDS)
    return workers * SLOTS * ROUNDS / seconds


def measure() -> dict[int, float]:
    return {workers: jobs_a_second(workers) for workers in (1, 2, 4, 8)}


if __name__ == "__main__":
    stage.report(measure())
