"""A timeout for code that runs in the control loop's own process."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_REPEAT_INTERVAL = 0.1  # the block may catch the error


@contextmanager
def enforce_timeout(timeout: float, error_type: Callable[[str], Exception]) -> Iterator[None]:
    """Raise `error_type` inside the block after `timeout` seconds. Requires the main thread."""
    message, has_expired = f"timed out: no response within {timeout:g} s", False

    def raise_error(*_: object) -> None:
        nonlocal has_expired
        has_expired = True
        raise error_type(message)

    previous_handler = signal.signal(signal.SIGALRM, raise_error)
    signal.setitimer(signal.ITIMER_REAL, timeout, _REPEAT_INTERVAL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    if has_expired:
        raise error_type(message)
