import io
import math
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from firmware.drivers.camera import CameraDriver
from firmware.drivers.perception import PerceptionDriver
from hal.log import Log, LogWriter


@pytest.fixture(autouse=True)
def require_ffmpeg(require_program):
    require_program("ffmpeg")


@pytest.fixture
def make_video(car):
    def write_video(duration):
        """Write a video that fades from black to white in eight seconds, and return its name."""
        filter_graph = f"color=white:size=640x480:rate=10:duration={duration},fade=in:duration=8"
        subprocess.run(
            ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", filter_graph, "file:a: b.avi"], check=True
        )
        return "a: b.avi"

    return write_video


def test_camera_logs_frames_in_order(car, run_firmware, make_video):
    from PIL import Image

    car.is_realtime = True
    assert run_firmware("drive", "--seconds", "3", "--camera", make_video(20))[0] == 0
    log = Log("drive-1.mcap")
    frames = [Image.open(io.BytesIO(image.data)) for image in log.iter_images()]
    brightness = [frame.convert("L").getpixel((9, 9)) for frame in frames]
    assert {(frame.format, frame.size) for frame in frames} == {("JPEG", (320, 240))}
    assert brightness == sorted(brightness)
    assert log.result["details"]["frames"] == len(frames) >= 1
    assert len(list(log)) == 100


def test_drive_continues_after_video_ends(run_firmware, make_video):
    assert run_firmware("drive", "--seconds", "3", "--camera", make_video(0.3))[0] == 0
    assert len(list(Log("drive-1.mcap"))) == 100


def test_stalled_disk_drops_frames_without_blocking_ticks(car, run_firmware, make_video, monkeypatch):
    """The first image write blocks until the drive ends, so a tick that waited for it would deadlock."""
    drive_ended, write_image, get_last_error = (
        threading.Event(),
        LogWriter.write_image,
        CameraDriver.last_error.fget,
    )
    monkeypatch.setattr(
        LogWriter, "write_image", lambda log, data: drive_ended.wait(60) and write_image(log, data)
    )
    monkeypatch.setattr(CameraDriver, "pop_frame", lambda camera: b"a new frame in every tick")
    monkeypatch.setattr(
        CameraDriver, "last_error", property(lambda camera: drive_ended.set() or get_last_error(camera))
    )
    assert run_firmware("drive", "--seconds", "6", "--camera", make_video(1))[0] == 0
    log = Log("drive-1.mcap")
    assert len(list(log)) == 200
    details = log.result["details"]
    assert details["frames"] == len(list(log.iter_images())) < 30
    assert details["frames"] + details["frames_dropped"] == 200


def test_drive_rejects_invalid_video_before_moving(car, run_firmware):
    Path("notes.avi").write_text("not a video")
    status, output = run_firmware("drive", "--camera", "notes.avi")
    assert (status, car.distance_travelled) == (3, 0)
    assert "no frame received from notes.avi" in output


@pytest.fixture
def box_video(car):
    """A grey floor with a red box on the right, whose near edge is half-way up the image."""
    Path("car.yaml").write_text("camera: {height: 0.2, tilt: 25}\n")
    graph = "color=gray:size=320x240:rate=10:duration=8,drawbox=180:90:100:30:red:fill,noise=alls=20:allf=t"
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", graph, "box.avi"], check=True)
    return "box.avi"


def test_perception_measures_distance_in_video(car, run_firmware, box_video):
    status, output = run_firmware("drive", "--seconds", "6", "--car", "car.yaml", "--camera", box_video)
    assert status == 0, output
    log = Log("drive-1.mcap")
    ticks = [entry.tick for entry in log]
    profile = ticks[0].frame.free_space
    distances = dict(zip(profile.bearings, profile.distances, strict=True))
    assert {distance for bearing, distance in distances.items() if bearing < 0} == {profile.max_distance}
    box_distances = [distance for bearing, distance in distances.items() if 10 < bearing < 22]
    assert box_distances == pytest.approx([0.2 / math.tan(math.radians(25)) / 0.96] * 4, abs=0.04)
    assert (profile.rgb_weight, profile.depth_weight, len(ticks)) == (1, 0, 200)
    assert ticks[0].trust[-1] > 0.5
    assert next(log.iter_images()).format == "jpeg"


def test_perception_stall_silences_camera_without_blocking_ticks(car, run_firmware, box_video, monkeypatch):
    start_camera, processes = PerceptionDriver.start_camera, []

    class RecordedProcess(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            processes.extend([self] * ("firmware.drivers.perception_worker" in command))

    def start_and_stop_worker(*arguments):
        camera = start_camera(*arguments)
        processes[0].send_signal(signal.SIGSTOP)
        return camera

    monkeypatch.setattr(subprocess, "Popen", RecordedProcess)
    monkeypatch.setattr(PerceptionDriver, "start_camera", start_and_stop_worker)
    assert run_firmware("drive", "--seconds", "3", "--car", "car.yaml", "--camera", box_video)[0] == 0
    ticks = [entry.tick for entry in Log("drive-1.mcap")]
    assert (len(ticks), ticks[-1].frame.free_space, ticks[-1].trust[-1]) == (100, None, 0)
    assert processes[0].poll() == -signal.SIGKILL


def test_perception_rejects_invalid_weights_before_moving(car, run_firmware):
    Path("car.yaml").write_text("camera: true\n")
    Path("w.npz").write_text("not weights")
    status, output = run_firmware("drive", "--car", "car.yaml", "--camera-weights", "w.npz")
    assert (status, car.distance_travelled) == (2, 0)
    assert "w.npz: the file is corrupt" in output
