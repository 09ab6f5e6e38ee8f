import pickle
import sys

import pytest

from sonarbench_common.class_loader import ClassNotFoundError, load_class, split_class_reference


@pytest.fixture
def source_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "custom.py"


def test_split_class_reference_strips_spaces():
    assert split_class_reference("a:b/custom.py : Net ") == ("a:b/custom.py", "Net")


def test_load_class_supports_dataclasses_and_pickle(source_file):
    source_file.write_text(
        "from __future__ import annotations\nfrom dataclasses import dataclass\n"
        "@dataclass\nclass Gains:\n    kp: float = 2\n"
    )
    gains = load_class(source_file, "Gains")()
    assert pickle.loads(pickle.dumps(gains)) == gains


def test_load_class_rereads_source_and_extends_path_once(source_file):
    for value in (1, 2):
        source_file.write_text(f"class Custom:\n    value = {value}\n")
        assert load_class(source_file, "Custom").value == value
    assert sys.path.index(str(source_file.parent)) == len(sys.path) - 1


def test_load_class_requires_base_class(source_file):
    source_file.write_text("from collections import Counter\nclass Table(dict): pass\nclass Other: pass\n")
    with pytest.raises(ClassNotFoundError, match=r"subclass of dict 'Other'; expected one of: Table$"):
        load_class(source_file, "Other", dict)


def test_load_class_reports_missing_file(source_file):
    with pytest.raises(ClassNotFoundError, match="missing"):
        load_class(source_file, "Custom")
