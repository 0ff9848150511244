"""Uses redis-py's Lock and the limits package: one round for each line of standard input.

Usage: locks.py PORT KEY...
"""

import sys

from limits import RateLimitItemPerHour
from limits.storage import RedisClusterStorage
from limits.strategies import FixedWindowRateLimiter, MovingWindowRateLimiter
from redis.cluster import RedisCluster
from redis.lock import Lock


def main() -> None:
    port = int(sys.argv[1])
    client = RedisCluster(host="127.0.0.1", port=port)
    storage = RedisClusterStorage(f"redis+cluster://127.0.0.1:{port}")
    limiters = [FixedWindowRateLimiter(storage), MovingWindowRateLimiter(storage)]
    twice = RateLimitItemPerHour(2)

    for rounds, _ in enumerate(sys.stdin):
        for key in sys.argv[2:]:
            with Lock(client, key, timeout=60) as lock:
                assert not Lock(client, key).acquire(blocking=False), key
                assert lock.extend(1), key
            assert not client.exists(key), key
            for kind, limiter in enumerate(limiters):
                hits = [limiter.hit(twice, f"{kind}:{rounds}:{{{key}}}") for _ in range(3)]
                assert hits == [True, True, False], (key, hits)
        print(rounds, flush=True)


if __name__ == "__main__":
    main()
