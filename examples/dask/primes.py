"""Counts the primes below a limit on the Dask cluster of cluster.toml."""

import math
import os
import sys

from distributed import Client, get_worker

PIECES = 20


def count(numbers):
    """Gives the primes in a range, and the worker that counted them."""
    primes = sum(n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)
    return primes, get_worker().name


limit = int(sys.argv[1])
workers = len(os.environ["BOBBIN_PEERS_WORKER"].split(","))
with Client("tcp://" + os.environ["BOBBIN_PEERS_SCHEDULER"], timeout=60) as client:
    client.wait_for_workers(workers)
    pieces = [range(limit * i // PIECES, limit * (i + 1) // PIECES) for i in range(PIECES)]
    counts, names = zip(*client.gather(client.map(count, pieces)))
print(f"{sum(counts)} primes below {limit}, counted by {' and '.join(sorted(set(names)))}")
