import numpy as np
import pytest
from PIL import Image

from hal.errors import BadInput
from models.segmentation.data.classes import IGNORED_LABEL
from models.segmentation.data.dataset import infer_task, load_frames
from models.segmentation.data.dataset_formats import find_layout

TWO_CLASS_MASK = np.repeat([[0] * 24 + [1] * 24], 32, axis=0)


def write_image(path, pixels, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, dtype)).save(path)


def make_uniform_image(*channels):
    return np.full((32, 48, len(channels)), channels).squeeze()


def read_frames(root, split="train", modalities=()):
    layout = find_layout(root, modalities)
    return load_frames(layout.splits[split], infer_task(layout))


@pytest.fixture
def forest_directory(tmp_path):
    colours = np.array([(170, 170, 170), (0, 255, 0), (102, 102, 51), (0, 60, 0), (0, 120, 255), (0, 0, 0)])
    for split, name in ("train", "b1-09517"), ("train", "b2-00003"), ("test", "b7-00120"):
        write_image(tmp_path / split / "rgb" / f"{name}_Clipped.png", make_uniform_image(51, 90, 26))
        write_image(tmp_path / split / "nir_gray" / f"{name}.tif", make_uniform_image(153))
        write_image(
            tmp_path / split / "depth_gray" / f"{name}_Clipped_redict_depth_gray.png", make_uniform_image(70)
        )
        write_image(
            tmp_path / split / "GT_color" / f"{name}_mask.png", colours[np.tile(np.arange(48) // 8, (32, 1))]
        )
    return tmp_path


@pytest.fixture
def generic_directory(tmp_path):
    root = tmp_path / "Mes données"
    for number in (1, 2, 10):
        write_image(root / "RGB" / f"Frame{number}.JPG", make_uniform_image(200, 10, 10))
        write_image(root / "depth" / f"frame{number}_depth.png", TWO_CLASS_MASK * 4000 + 1000, np.uint16)
        write_image(root / "masks" / f"frame{number}_mask.png", TWO_CLASS_MASK)
    (root / "RGB" / "Thumbs.db").touch()
    (root / "RGB" / "._Frame1.JPG").touch()
    return root


def test_freiburg_forest_reader_maps_classes_and_computes_evi(forest_directory):
    frames = read_frames(forest_directory)
    assert frames.names == ["b1-09517", "b2-00003"]
    assert frames.task.modality_names == ["rgb", "depth", "evi"]
    class_names = [frames.task.classes.names[label] for label in frames.masks[0][0, ::8]]
    assert class_names == ["road", "grass", "vegetation", "vegetation", "sky", "obstacle"]
    evi = 2.5 * (0.6 - 0.2) / (0.6 + 6 * 0.2 - 7.5 * 26 / 255 + 1)
    assert (frames.images[2] == round(127.5 * (evi + 1))).all()


def test_freiburg_forest_reader_prefers_published_evi(forest_directory):
    for labels in forest_directory.glob("*/GT_color/*"):
        write_image(
            labels.parents[1] / "evi_gray" / labels.name.replace("_mask.png", ".tif"), make_uniform_image(9)
        )
    assert (read_frames(forest_directory, "test", ["evi"]).images[0] == 9).all()


def test_read_mask_reports_unknown_colour(forest_directory):
    mask = make_uniform_image(0, 255, 0)
    mask[3, 5] = 1, 2, 3
    write_image(forest_directory / "train/GT_color/b2-00003_mask.png", mask)
    with pytest.raises(BadInput, match=r"b2-00003_mask.png: unknown label colour \(1, 2, 3\) at x=5, y=3"):
        read_frames(forest_directory)


def test_mfnet_reader_separates_thermal_from_colour(tmp_path):
    for name in "00001D", "00002N":
        write_image(
            tmp_path / "images" / f"{name}.png", make_uniform_image(10, 20, 30, 0 if "D" in name else 200)
        )
        write_image(tmp_path / "labels" / f"{name}.png", TWO_CLASS_MASK * 2)
    (tmp_path / "train.txt").write_bytes(b"\xef\xbb\xbf00001D \r\n00001D_flip\r\n\r\n")
    (tmp_path / "test.txt").write_text("00002N")
    train, test = read_frames(tmp_path), read_frames(tmp_path, "test")
    assert [images[0, 0, 0].tolist() for images in train.images + test.images] == [
        [10, 20, 30],
        [0],
        [10, 20, 30],
        [200],
    ]
    assert test.task.classes.names[test.masks[0][0, -1]] == "person"
    (tmp_path / "test.txt").write_text("00002N\n00001D")
    with pytest.raises(BadInput, match=r"test.txt:2: .*also in train.txt"):
        read_frames(tmp_path)


def test_generic_reader_accepts_mixed_case_and_suffixes(generic_directory):
    frames = read_frames(generic_directory, "all")
    assert frames.names == ["frame1", "frame2", "frame10"]
    assert frames.task.modality_names == ["rgb", "depth"]
    assert frames.images[1][0, 0, [0, -1], 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("classes", "names", "labels"),
    [
        ("[floor, wall]", ("floor", "wall"), [0, 1]),
        ("wall: 1\nfloor: 0", ("wall", "floor"), [1, 0]),
        ("[void, wall, box]", ("wall", "box"), [IGNORED_LABEL, 0]),
    ],
)
def test_classes_file_maps_mask_values(generic_directory, classes, names, labels):
    (generic_directory / "classes.yaml").write_text(classes)
    frames = read_frames(generic_directory, "all")
    assert frames.task.classes.names == names
    assert frames.masks[0][0, [0, -1]].tolist() == labels


@pytest.mark.parametrize(
    ("corrupt_data", "message"),
    [
        (lambda root: (root / "depth/frame2_depth.png").unlink(), r"frame2_mask.png: missing pair.*depth"),
        (
            lambda root: write_image(root / "masks/frame2_mask.png", TWO_CLASS_MASK[1:]),
            "frame2_mask.png: size mismatch.*48×31",
        ),
        (
            lambda root: write_image(root / "RGB/Frame2.JPG", TWO_CLASS_MASK[1:]),
            "size mismatch.*Frame2.JPG is 48×31",
        ),
        (lambda root: (root / "RGB/Frame2.JPG").write_text("no"), "Frame2.JPG: not a readable image"),
        (
            lambda root: write_image(root / "masks/frame2_mask.png", make_uniform_image(1, 2, 3)),
            "in colour.*classes.yaml",
        ),
        (lambda root: (root / "classes.yaml").write_text("a: 0\nb: 7"), "unknown label value 1"),
        (lambda root: (root / "classes.yaml").write_text("a: 0\nb: 0"), "classes.yaml:2: .*already assigned"),
    ],
)
def test_load_frames_error_reports_corrupt_file(generic_directory, corrupt_data, message):
    corrupt_data(generic_directory)
    with pytest.raises(BadInput, match=message):
        read_frames(generic_directory, "all")


@pytest.mark.parametrize(
    ("constant", "value", "message"),
    [
        ("data.dataset_formats.MAX_FRAMES", 2, "limit of 2 frames"),
        ("data.images.MAX_PIXELS", 1000, "limit of 1,000 pixels"),
        ("data.dataset.MAX_BYTES", 1000, "smaller --size"),
    ],
)
def test_load_frames_rejects_data_over_limit(generic_directory, monkeypatch, constant, value, message):
    monkeypatch.setattr(f"models.segmentation.{constant}", value)
    with pytest.raises(BadInput, match=message):
        read_frames(generic_directory, "all")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"classes.yaml": str([f"class{index}" for index in range(201)])}, "2 to 200 classes, not 201"),
        ({"train.txt": "frame1\nframe2", "test.txt": "frame2"}, "test.txt:1: .* also in train.txt"),
        ({"train.txt": "frame1\nframe3"}, "train.txt:2: there is no image"),
    ],
)
def test_find_layout_rejects_invalid_lists(generic_directory, files, message):
    for name, text in files.items():
        (generic_directory / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        find_layout(generic_directory)
