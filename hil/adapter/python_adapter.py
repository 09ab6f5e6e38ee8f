"""Loads a user's `Adapter` subclass, and reports the exceptions of its code with their line."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from pathlib import Path

from hal.errors import BadInput, BenchError
from hil.adapter.base import Adapter
from hil.adapter.host import Host
from hil.adapter.settings import AdapterSettings, LoadedAdapter
from sonarbench_common.class_loader import ClassNotFoundError, load_class
from sonarbench_common.local_imports import find_local_imports
from sonarbench_common.schema import validate_document
from sonarbench_common.yaml import Document


class _CheckedAdapter(Adapter):
    def __init__(self, adapter_class: type[Adapter], path: Path) -> None:
        self._path = path
        with _convert_errors(path):
            self._adapter = adapter_class()

    def prepare(self, host: Host) -> None:
        with _convert_errors(self._path):
            self._adapter.prepare(host)

    def request_ping(self, host: Host, sonar: str) -> None:
        with _convert_errors(self._path):
            self._adapter.request_ping(host, sonar)

    def read_range(self, host: Host, sonar: str) -> float | None:
        with _convert_errors(self._path):
            distance = self._adapter.read_range(host, sonar)
            if isinstance(distance, bool) or not isinstance(distance, Real | None):
                raise BadInput(f"read_range must return metres, NO_ECHO or None, not {distance!r:.60}")
            return None if distance is None else float(distance)


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BenchError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines.append(error.lineno)
        is_diagnosed = isinstance(error, BadInput | ClassNotFoundError)
        message = str(error) if is_diagnosed else f"the adapter raised {type(error).__name__}: {error}"
        raise BadInput(message, path, lines[-1] if lines else None) from None


def load_python_adapter(path: Path, class_name: str) -> LoadedAdapter:
    with _convert_errors(path):
        adapter_class = load_class(path, class_name, Adapter)
    if adapter_class.read_range is Adapter.read_range:
        raise BadInput(f"{class_name} must define read_range(self, host, sonar)", path)
    names = [name for name in AdapterSettings.model_fields if hasattr(adapter_class, name)]
    document = Document({name: getattr(adapter_class, name) for name in names}, path)
    settings = validate_document(AdapterSettings, document)
    has_requests = adapter_class.request_ping is not Adapter.request_ping
    return LoadedAdapter(
        settings,
        document,
        partial(_CheckedAdapter, adapter_class, path),
        frozenset(settings.sonars if has_requests else ()),
        find_local_imports(path.resolve()),
    )
