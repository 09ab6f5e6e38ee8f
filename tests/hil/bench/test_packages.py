"""Package downloads with the real APT, from a test archive on loopback."""

import shutil

import pytest

from hal.errors import BenchError
from hil.deploy.packages import DebianSystem, download_packages

INSTALLED_BLAS = "Package: libblas3\nStatus: install ok installed\nArchitecture: armhf\nVersion: 1\n"


def download_numpy(mirror, **fields):
    system = DebianSystem("trixie", "armhf", INSTALLED_BLAS, mirror.keyring)._replace(**fields)
    return download_packages(system, ["python3-numpy"])


def test_download_repairs_cache_and_works_offline(debian_mirror):
    (path,) = download_numpy(debian_mirror)
    path.write_text("python3-numpy of trixiE")
    assert download_numpy(debian_mirror) == [path]
    shutil.rmtree(debian_mirror.directory)
    assert download_numpy(debian_mirror) == [path]
    assert path.read_text() == "python3-numpy of trixie"


def test_download_uses_board_sources_on_host_without_debian(debian_mirror):
    debian_mirror.host_sources_path.write_text("")
    with pytest.raises(BenchError, match="has a Debian package source"):
        download_numpy(debian_mirror)
    sources = [(debian_mirror.uri, "trixie"), (f"{debian_mirror.uri}absent", "trixie")]
    (path,) = download_numpy(debian_mirror, sources=sources)
    assert path.read_text() == "python3-numpy of trixie"


def test_download_rejects_unknown_signature_and_altered_file(debian_mirror):
    with pytest.raises(BenchError, match=r"can't download python3-numpy for Debian trixie.*not signed"):
        download_numpy(debian_mirror, keyring=b"")
    (debian_mirror.directory / "python3-numpy_2.deb").write_text("python3-numpy of trixiE")
    with pytest.raises(BenchError, match="Hash Sum mismatch"):
        download_numpy(debian_mirror)
