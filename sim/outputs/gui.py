"""`--gui`: displays the run in real time, in PyBullet's window.

The window runs in a child process, so it can't affect the run. Also, PyBullet exits with status 1 when its
window fails to open or is closed, and that status would be mistaken for a failed expectation.
"""

import ctypes
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import IO

from hal.errors import BadInput
from sim.episode import Episode
from sim.evaluation.result import Record, Result
from sim.outputs import palette
from sim.outputs.gui_window import DisplayState, GuiWindow
from sim.world.shapes import compute_unit_vector

_RESULT_DISPLAY_DURATION = 1.5


@contextmanager
def open_gui(episode: Episode) -> Iterator["_GuiObserver"]:
    context = get_context("fork")
    parent_connection, child_connection = context.Pipe()
    with parent_connection, tempfile.TemporaryFile() as output_file:
        window_process = context.Process(
            target=_run_window_process, args=(episode, child_connection, parent_connection, output_file)
        )
        window_process.start()
        child_connection.close()
        try:
            try:
                parent_connection.recv()
            except EOFError:
                output_file.seek(0)
                output_lines = output_file.read().decode(errors="replace").strip().splitlines()
                last_line = output_lines[-1].strip() if output_lines else ""
                raise BadInput(
                    f"--gui needs a display with OpenGL ({last_line}); --report needs none"
                ) from None
            yield _GuiObserver(episode, parent_connection)
        finally:
            window_process.kill()
            window_process.join()


def _run_window_process(
    episode: Episode, connection: Connection, parent_connection: Connection, output_file: IO[bytes]
) -> None:
    parent_connection.close()  # so that `recv` raises EOFError when the parent process exits
    for descriptor in (1, 2):
        os.dup2(output_file.fileno(), descriptor)
    _skip_exit_handlers()
    try:
        window = GuiWindow(episode)
        connection.send("ready")
        while display_state := connection.recv():
            if not connection.poll():  # Skip ticks if the display is slower than the run.
                window.draw_state(display_state)
    except (EOFError, ConnectionError, KeyboardInterrupt):
        pass


def _skip_exit_handlers() -> None:
    """Make C's `exit`, which PyBullet calls, skip torch's handler: it joins threads lost in the fork."""
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc._exit, ctypes.c_void_p(1), None)
    libc.__cxa_atexit(libc.fflush, None, None)  # Handlers run in reverse order of registration.


class _GuiObserver:
    def __init__(self, episode: Episode, connection: Connection) -> None:
        self._connection, self._start_time = connection, time.monotonic()
        car, self._motions = episode.scenario.car.model, episode.layout.motions
        self._mounts = [car.sonars.get(name) for name in car.sonar_names]
        self._display_state = DisplayState(
            {}, episode.world.pose, [None] * len(self._mounts), "", palette.CAR
        )

    def record_tick(self, record: Record) -> None:
        frame, (x, y, heading), echoes = record.tick.frame, record.pose, self._display_state.echoes
        mount, distance = self._mounts[frame.fresh], frame.sonars[frame.fresh].range
        echoes[frame.fresh] = None
        if mount and distance is not None:
            east, north = compute_unit_vector(heading)
            offset = complex(*mount.at) + distance * complex(*compute_unit_vector(mount.bearing))
            echoes[frame.fresh] = complex(x, y) + offset * complex(north, -east)
        colour = palette.CONTACT if record.contact else palette.CAR
        displacements = {
            index: motion.get_displacement(frame.time) for index, motion in self._motions.items()
        }
        self._display_state = DisplayState(displacements, record.pose, echoes, record.tick.state, colour)
        self._send_display_state(self._start_time + frame.time - time.monotonic())

    def finish_run(self, result: Result) -> None:
        if not result.checks:
            return
        caption, colour = ("PASS", palette.GOAL) if result.passed else ("FAIL", palette.CONTACT)
        self._display_state = self._display_state._replace(caption=caption, colour=colour)
        self._send_display_state(_RESULT_DISPLAY_DURATION)

    def _send_display_state(self, delay: float) -> None:
        """Send the display state and sleep for `delay` seconds. Do neither if the window is closed."""
        if self._connection.closed:
            return
        try:
            self._connection.send(self._display_state)
        except ConnectionError:
            self._connection.close()
        else:
            time.sleep(max(delay, 0))
