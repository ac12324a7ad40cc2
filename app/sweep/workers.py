"""Where a sweep's trials run: each call goes to a process, on this machine or in a Ray cluster."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor, cpu_count

from ...controller.errors import InputError, require

# Runs function(argument) elsewhere and waits for it. Many threads may call it at once.
Call = Callable[[Callable[[Any], Any], Any], Any]


@contextmanager
def local_workers() -> Iterator[tuple[Call, int]]:
    """Yields the call, and how many this machine can run at once."""
    # A pool apiece, since a process that crashes fails all the work of the pool that it is in.
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    started = []

    def call(function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            pool = idle.get_nowait()
        except queue.Empty:
            started.append(pool := ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": "1"}))
        result = pool.submit(function, argument).result()
        idle.put(pool)
        return result

    try:
        yield call, cpu_count()
    finally:
        for pool in started:
            pool.shutdown(kill_workers=True)


@contextmanager
def ray_workers(address: str) -> Iterator[tuple[Call, int]]:
    """The same on the cluster at `address`, whose nodes need armlet too."""
    if address == "local":  # Ray would start an instance of its own, open to the network.
        raise InputError("To use this machine's cores, leave out --ray.")
    ray = require("ray", "cluster")
    try:
        ray.init(address, log_to_driver=False, logging_level="error")
    except Exception as error:  # Ray's errors share no narrower base.
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
    remote = ray.remote(num_cpus=1)(lambda function, argument: function(argument))
    try:
        yield (
            lambda function, argument: ray.get(remote.remote(function, argument)),
            max(int(ray.cluster_resources().get("CPU", 1)), 1),
        )
    finally:
        ray.shutdown()
