"""Captures frames from a USB camera or a video file, with ffmpeg in a lowest-priority process."""

import shutil
import subprocess
import tempfile
import threading
from collections import deque
from pathlib import Path
from typing import NamedTuple, Self

from hal.errors import BadInput, BenchError

FRAMES_PER_SECOND = 5
_FRAME_SIZE_PX = 320, 240
_STARTUP_TIMEOUT = 20  # seconds for the first frame; ffmpeg is slow to start on the board


class RawOutput(NamedTuple):
    """A second output of the same video, as packed 8-bit RGB."""

    descriptor: int
    size_px: tuple[int, int]
    rate: float

    def build_ffmpeg_options(self) -> list[str]:
        video_filter = f"fps={self.rate},scale={self.size_px[0]}:{self.size_px[1]}:flags=area"
        format_options = ["-threads", "1", "-flush_packets", "1", "-pix_fmt", "rgb24", "-f", "rawvideo"]
        return ["-an", "-vf", video_filter, *format_options, f"pipe:{self.descriptor}"]


class CameraDriver:
    def __init__(self, source: Path, raw_output: RawOutput | None = None) -> None:
        """Wait for the first frame, so that a faulty camera is detected before the car moves."""
        if not source.exists():
            raise BadInput("there is no such camera or video file", source)
        if not shutil.which("ffmpeg"):
            raise BenchError("the camera needs ffmpeg, which isn't installed")
        self._frames: deque[bytes] = deque(maxlen=1)
        self._startup_event = threading.Event()
        self._stderr_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._ffmpeg = subprocess.Popen(
            _build_ffmpeg_command(source) + (raw_output.build_ffmpeg_options() if raw_output else []),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            process_group=0,
            pass_fds=[raw_output.descriptor] if raw_output else [],
        )
        self._reader_thread = threading.Thread(target=self._read_frames, daemon=True)
        self._reader_thread.start()
        try:
            self._startup_event.wait(_STARTUP_TIMEOUT)
            if not self._frames:
                raise BenchError(f"no frame received from {source}: {self.last_error or 'no ffmpeg output'}")
        except BaseException:
            self.close()
            raise

    def pop_frame(self) -> bytes | None:
        """Return the newest frame as JPEG data, or None if there is no new frame. Does not block."""
        return self._frames.pop() if self._frames else None

    @property
    def last_error(self) -> str:
        """The last line of ffmpeg's stderr, or an empty string."""
        self._stderr_file.seek(0)
        return self._stderr_file.read().decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        self._ffmpeg.kill()
        self._ffmpeg.wait()
        self._reader_thread.join()
        self._stderr_file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_frames(self) -> None:
        assert self._ffmpeg.stdout
        with self._ffmpeg.stdout as stream:
            for line in stream:
                name, _, value = line.partition(b":")
                if name.lower() == b"content-length":
                    stream.readline()
                    if len(frame := stream.read(int(value))) == int(value):
                        self._frames.append(frame)
                        self._startup_event.set()
        self._startup_event.set()


def _build_ffmpeg_command(source: Path) -> list[str]:
    width, height = _FRAME_SIZE_PX
    if source.is_char_device():
        input_options = ["-f", "v4l2", "-video_size", f"{width}x{height}", "-i", str(source)]
    else:
        input_options = ["-re", "-i", f"file:{source}"]
    video_filter = f"fps={FRAMES_PER_SECOND},scale='min({width},iw)':-2"
    output_options = [
        "-an",
        "-vf",
        video_filter,
        "-q:v",
        "5",
        "-threads",
        "1",
        "-flush_packets",
        "1",
        "-f",
        "mpjpeg",
        "-",
    ]
    return [
        "nice",
        "-n",
        "19",
        "ffmpeg",
        "-loglevel",
        "error",
        "-threads",
        "1",
        *input_options,
        *output_options,
    ]
