"""Readers for the published data sets and for custom data."""

from pathlib import Path
from typing import Any

from hal.errors import BadInput
from models.fusion.dataset import DataSet
from models.fusion.readers import cad60, custom, har, wall_following

_YAML_SUFFIXES = (".yaml", ".yml")


def read_data(path: Path | str, like: dict[str, Any] | None = None) -> DataSet:
    """Detect the format of a data set and read it.

    Args:
        path: A published data set, a YAML description, or a CSV or NPZ file.
        like: A model's `description`, used for a file that has no YAML description. If given, the target
            column is optional.

    Returns:
        The data set, split into `train` and `test`.

    Raises:
        BadInput: `path` is missing, has an unknown format or is invalid.
    """
    path = Path(path)
    if not path.exists():
        raise BadInput("no such file or directory", path)
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        if root := har.find_har_root(path):
            return har.read_har(root, path)
        if cad60.find_label_files(path):
            return cad60.read_skeletons(path)
        if data_path := wall_following.find_data_file(path):
            return wall_following.read_wall_following(data_path)
        raise BadInput(
            "not UCI HAR, CAD-60 or the wall-following set; for custom data, pass its YAML description",
            path,
        )
    if suffix in _YAML_SUFFIXES:
        return custom.read_custom_data(path, require_targets=like is None)
    if wall_following.find_data_file(path):
        return wall_following.read_wall_following(path)
    if cad60.is_feature_file(path):
        return cad60.read_features(path)
    for description_path in map(path.with_suffix, _YAML_SUFFIXES):
        if description_path.is_file():
            return custom.read_custom_data(description_path, path, require_targets=like is None)
    if like:
        return custom.read_with_stored_description(path, like)
    raise BadInput(
        f"write {path.stem}.yaml beside this file, to name its sensors and target, such as:\n"
        "  sensors: {imu: [ax, ay, az], sonar: range}\n  target: {class: activity}\n  window: 32",
        path,
    )
