"""Waiting for a file descriptor on a POSIX system, whatever its number."""

import select

SELECT_LIMIT = 1024  # FD_SETSIZE: `select` takes only lower descriptors.


def wait_ready(descriptor: int, timeout: float, *, writing: bool = False) -> bool:
    """Wait up to `timeout` [s] until `descriptor` can be read, or written; return whether it can.

    A descriptor whose other end has gone counts as ready, so that using it shows the error.
    """
    timeout = max(timeout, 0.0)
    # `poll` rounds up to milliseconds, and macOS does not promise that it works on devices.
    if descriptor < SELECT_LIMIT:
        readers = [] if writing else [descriptor]
        writers = [descriptor] if writing else []
        return any(select.select(readers, writers, [], timeout))
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT if writing else select.POLLIN)
    return bool(poller.poll(timeout * 1000))
