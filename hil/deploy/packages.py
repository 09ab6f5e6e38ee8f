"""Downloads the Debian packages that a board with no internet lacks, with the host's APT.

APT gets a private state directory, the board's list of installed packages and the board's keyring. So it
needs no privileges, and selects and verifies the files as `apt install` on the board would.
"""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hal.errors import BenchError

# The host's own settings still apply, for its proxy and credentials, except for its hooks and pins.
_APT_CONFIG = """
#clear APT::Architectures; #clear APT::Default-Release; #clear APT::Update; #clear DPkg;
APT::Architecture "{architecture}";
APT::Architectures {{ "{architecture}"; }};
APT::Install-Recommends "false";
APT::Install-Suggests "false";
APT::Get::AllowUnauthenticated "false";
APT::Sandbox::User "root";
Acquire::AllowInsecureRepositories "false";
Acquire::ForceHash "SHA256";
Acquire::Languages "none";
Debug::NoLocking "true";
Dir::Cache "{cache_directory}";
Dir::Cache::Archives "{cache_directory}/archives";
Dir::Cache::pkgcache "{work_directory}/pkgcache.bin";
Dir::Cache::srcpkgcache "";
Dir::Etc::Preferences "{work_directory}/none";
Dir::Etc::PreferencesParts "{work_directory}/empty";
Dir::Etc::SourceList "{work_directory}/sources.list";
Dir::Etc::SourceParts "{work_directory}/empty";
Dir::State "{work_directory}";
Dir::State::Lists "{cache_directory}/lists";
Dir::State::status "{work_directory}/status";
"""

logger = logging.getLogger(__name__)


class DebianSystem(NamedTuple):
    """The system for which packages are selected.

    Attributes:
        codename: Its release, such as "bookworm".
        architecture: Debian's name for it, such as "armhf".
        status: The content of its /var/lib/dpkg/status.
        keyring: Its keys of the Debian archive.
        sources: The (URI, suite) of its own package sources, which are used if the host has none of Debian's.
    """

    codename: str
    architecture: str
    status: str
    keyring: bytes
    sources: Sequence[Sequence[str]] = ()


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sonarbench").absolute()


def download_packages(system: DebianSystem, names: Sequence[str]) -> list[Path]:
    """Return the verified files in the cache that install `names`, with their dependencies, on `system`."""
    failure_prefix = f"can't download {', '.join(names)} for Debian {system.codename} ({system.architecture})"
    if not shutil.which("apt-get"):
        raise BenchError(f"{failure_prefix}: this computer has no apt-get. Install on the board with apt")
    if not all(re.fullmatch(r"[a-z0-9]+", word) for word in (system.codename, system.architecture)):
        raise BenchError(f"{failure_prefix}: this isn't a Debian release")
    cache_directory = get_cache_directory() / "apt" / f"{system.codename}-{system.architecture}"
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        config_path = _write_apt_config(system, cache_directory, work_directory)
        # If this fails, as on a host that is offline, the cached lists and files may be sufficient.
        update = _run_apt("-c", config_path, "update")

        def run_install(*options: str) -> str:
            process = _run_apt("-c", config_path, "--yes", "--no-remove", *options, "install", "--", *names)
            if process.returncode:
                raise BenchError(f"{failure_prefix}: {' '.join((update.stderr + process.stderr).split())}")
            return process.stdout

        # With an empty archive directory, APT also lists the files that are cached.
        plan = run_install("--print-uris", f"-oDir::Cache::Archives={work_directory}/empty")
        hashes = {
            cache_directory / "archives" / file_name: sha256
            for file_name, sha256 in re.findall(r"(?m)^'\S+' (\S+) \d+ (?:SHA256:)?(\w*)$", plan)
        }
        if missing_paths := [path for path in hashes if not _has_hash(path, hashes[path])]:
            for path in missing_paths:  # APT accepts a cached file by its size alone
                path.unlink(missing_ok=True)
            run_install("--download-only")
    if invalid_names := [path.name for path in missing_paths if not _has_hash(path, hashes[path])]:
        raise BenchError(f"{failure_prefix}: {', '.join(invalid_names)} didn't match the signed index")
    return list(hashes)


def _write_apt_config(system: DebianSystem, cache_directory: Path, work_directory: Path) -> Path:
    for directory in (cache_directory / "lists", cache_directory / "archives", work_directory / "empty"):
        (directory / "partial").mkdir(parents=True, exist_ok=True)
    (keyring_path := work_directory / "keyring.gpg").write_bytes(system.keyring)
    (work_directory / "status").write_text(system.status, encoding="utf-8")
    sources = _list_host_sources(system.codename) or [
        (uri, suite) for uri, suite in system.sources if re.fullmatch(r"https?://\S+ \S+", f"{uri} {suite}")
    ]
    if not sources:
        raise BenchError("neither this computer nor the board has a Debian package source; run `apt update`")
    (work_directory / "sources.list").write_text(
        "".join(
            f"deb [signed-by={keyring_path} target=Packages] {uri} {suite} main\n" for uri, suite in sources
        )
    )
    (config_path := work_directory / "apt.conf").write_text(
        _APT_CONFIG.format(
            architecture=system.architecture, cache_directory=cache_directory, work_directory=work_directory
        )
    )
    return config_path


def _list_host_sources(codename: str) -> list[tuple[str, str]]:
    """Return the host's Debian mirrors as (URI, suite), with its release replaced by `codename`."""
    output = _run_apt("indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Origin: Debian").stdout
    sources = re.findall(r"(?m)^(\S+) [a-z]+(-updates|-security)?$", output)
    # With a file: URI, APT would leave the files out of the cache.
    return sorted({(re.sub("^file:", "copy:", uri), codename + suffix) for uri, suffix in sources})


def _run_apt(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    process = subprocess.run(
        ["apt-get", "-qq", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    logger.info("apt-get %s exited with status %d", " ".join(map(str, arguments)), process.returncode)
    logger.debug("%s%s", process.stdout, process.stderr)
    return process


def _has_hash(path: Path, sha256: str) -> bool:
    return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256
