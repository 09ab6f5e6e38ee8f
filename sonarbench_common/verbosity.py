"""The `-v` option of every command: diagnostics on standard error, through `logging`."""

import logging

VERBOSE_FLAGS = ("-v", "--verbose")
VERBOSE_HELP = "Log diagnostics to standard error; -vv adds debug messages"

# Not the root logger: numba and matplotlib would flood the output with their debug messages.
_LOGGER_NAMES = ("firmware", "hal", "hil", "models", "sim", "sonarbench_common")
_LEVELS = (logging.WARNING, logging.INFO, logging.DEBUG)
_FORMAT = "%(asctime)s.%(msecs)03d %(levelname)s %(name)s: %(message)s"


def configure_logging(verbosity: int, handler: logging.Handler | None = None) -> None:
    """Log at INFO if `verbosity` is 1 and at DEBUG above that, to `handler` or else to standard error."""
    if not verbosity:
        return
    handler = handler or logging.StreamHandler()
    handler.setFormatter(logging.Formatter(_FORMAT, "%H:%M:%S"))
    for logger in map(logging.getLogger, _LOGGER_NAMES):
        logger.setLevel(_LEVELS[min(verbosity, len(_LEVELS) - 1)])
        logger.handlers = [handler]


def get_verbosity() -> int:
    """Return the `verbosity` that `configure_logging` set, from 0 to 2, to pass on to a child process."""
    level = logging.getLogger(_LOGGER_NAMES[0]).level
    return _LEVELS.index(level) if level in _LEVELS else 0
