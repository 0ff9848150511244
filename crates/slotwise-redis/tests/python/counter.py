"""Counts with redis-py's cluster client until standard input closes.

Usage: counter.py PORT PROTOCOL KEY...

In each round every counter must go up by exactly one. It then prints the round's number, and
waits for a line. The Rust tests reshard and fail over meanwhile.
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any

from redis.backoff import ConstantBackoff
from redis.cluster import RedisCluster
from redis.retry import Retry


def use_the_command_table(client: RedisCluster) -> None:
    """Runs commands whose keys the client has to find with COMMAND."""
    client.zadd("{z}a", {"x": 1.5})
    assert client.zunionstore("{z}b", ["{z}a", "{z}c"]) == 1
    assert client.zscore("{z}b", "x") == 1.5
    assert client.memory_usage("{z}b")
    pipeline: Callable[..., Any] = client.pipeline
    assert pipeline().set("one", 1).set("two", 2).execute() == [True, True]
    assert pipeline(transaction=True).incr("{t}a").incr("{t}b").execute() == [1, 1]
    assert len(list(client.scan_iter())) == 6


def main() -> None:
    port, protocol = map(int, sys.argv[1:3])
    retry = Retry(ConstantBackoff(0.1), 300)
    client = RedisCluster(host="127.0.0.1", port=port, protocol=protocol, retry=retry)
    use_the_command_table(client)

    for rounds in itertools.count(1):
        for counter in sys.argv[3:]:
            count = client.incr(counter)
            assert count == rounds, f"{counter} is {count} in round {rounds}"
        print(rounds, flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main()
