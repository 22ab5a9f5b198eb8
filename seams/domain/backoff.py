"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float = 1, longest: float = 300) -> float:
    """Seconds after the given number of failures in a row: doubling, and jittered so that peers drift apart."""
    return min(longest, first * 2.0 ** min(failures - 1, 40)) * random.uniform(0.75, 1)
