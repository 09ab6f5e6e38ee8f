"""Detects new bumper contacts, and excludes a switch that is stuck or chatters."""

_PRESS_COUNT_TIME_CONSTANT = 2.0
_CHATTER_PRESS_COUNT, _RECOVERY_PRESS_COUNT = 3.0, 0.5
_MAX_PRESS_DURATION = 2.0  # the car reverses out of a real contact sooner


class BumperMonitor:
    def __init__(self, tick: float) -> None:
        self.is_valid = False
        self._tick = tick
        self._was_pressed, self._is_chattering = True, False  # a press from the start is not a new contact
        self._recent_press_count = self._press_duration = 0.0

    def detect_contact(self, is_pressed: bool | None) -> bool:
        """Process one tick's reading, which is None for a silent switch. Return whether a contact began."""
        is_new_press = bool(is_pressed) and not self._was_pressed
        self._was_pressed = self._was_pressed if is_pressed is None else is_pressed
        self._press_duration = self._press_duration + self._tick if self._was_pressed else 0.0
        self._recent_press_count *= 1 - self._tick / _PRESS_COUNT_TIME_CONSTANT
        self._recent_press_count += is_new_press
        self._is_chattering = self._recent_press_count > (
            _RECOVERY_PRESS_COUNT if self._is_chattering else _CHATTER_PRESS_COUNT
        )
        self.is_valid = (
            is_pressed is not None and not self._is_chattering and self._press_duration < _MAX_PRESS_DURATION
        )
        return is_new_press and self.is_valid
