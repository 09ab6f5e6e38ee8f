"""The host's side of the failsafe on PRU0, which stops the servos' pulses without any Linux process."""

from firmware.drivers.platform_io import Machine
from firmware.drivers.remoteproc import WORD_MASK
from firmware.pru import layout
from firmware.pru.layout import Failsafe, Header

# The firmware polls only between pings, so it can detect the command 40 ms late, and the timeout too.
MAX_STOP_DELAY = layout.FAILSAFE_TIMEOUT_NS / 1e9 + 0.08
_POLL_INTERVAL = 0.01
_STARTED, _COMMAND, _SEEN, _STOPS = (
    layout.SCHEDULE_BLOCK + field
    for field in (Failsafe.STARTED, Failsafe.COMMAND, Failsafe.SEEN, Failsafe.STOPS)
)


class FailsafeDriver:
    """Every method has no effect on a firmware without the failsafe."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._ram = machine, machine.shared_ram
        self._stop_count = self._ram[_STOPS]

    @property
    def is_supported(self) -> bool:
        return self._ram[_STARTED] == self._ram[layout.SONAR_BLOCK + Header.NONCE]

    def reset_timeout(self) -> bool:
        """Arm the failsafe. Return whether it has stopped the pulses since the previous call."""
        if not self.is_supported:
            return False
        self._ram[_COMMAND] = self._ram[_SEEN] % WORD_MASK + 1
        previous_count, self._stop_count = self._stop_count, self._ram[_STOPS]
        return self._stop_count != previous_count

    def disarm(self) -> None:
        if self.is_supported:
            self._ram[_COMMAND] = 0

    def wait_for_stop(self) -> None:
        """If the failsafe is armed, wait until it stops the pulses, for at most `MAX_STOP_DELAY`."""
        for _ in range(round(MAX_STOP_DELAY / _POLL_INTERVAL)):
            if not (self.is_supported and self._ram[_COMMAND]) or self._ram[_STOPS] != self._stop_count:
                return
            self._machine.sleep(_POLL_INTERVAL)
