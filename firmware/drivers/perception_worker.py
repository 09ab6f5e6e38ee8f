"""The process of `PerceptionDriver`: raw frames on standard input, and a record for each on standard output.

The arguments are the `CameraConfig` as JSON, and optionally the weights' path.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from firmware.drivers.perception import RECORD
from hal.sensors.camera import CameraConfig
from models.control.perception.features import HEIGHT_PX, WIDTH_PX
from models.control.perception.perceiver import Perceiver

_FRAME_SHAPE, _FRAME_BYTES = (HEIGHT_PX, WIDTH_PX, 3), HEIGHT_PX * WIDTH_PX * 3


def _read_frames(frames: SimpleQueue[tuple[float, bytes] | None]) -> None:
    while len(data := sys.stdin.buffer.read(_FRAME_BYTES)) == _FRAME_BYTES:
        frames.put((time.monotonic(), data))
    frames.put(None)


def main(config_json: str, weights_path: str | None = None) -> None:
    perceiver = Perceiver(
        CameraConfig(**json.loads(config_json)), Path(weights_path) if weights_path else None
    )
    frames: SimpleQueue[tuple[float, bytes] | None] = SimpleQueue()
    threading.Thread(target=_read_frames, args=[frames], daemon=True).start()
    while frame := frames.get():
        while not frames.empty():  # skip to the newest frame, if inference is slower than the camera
            if (newer_frame := frames.get()) is None:
                frames.put(None)
                break
            frame = newer_frame
        arrival_time, data = frame
        profile, _ = perceiver.perceive_frame({"rgb": np.frombuffer(data, np.uint8).reshape(_FRAME_SHAPE)})
        os.write(sys.stdout.fileno(), RECORD.pack(arrival_time, profile.encode_signal(0.0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
