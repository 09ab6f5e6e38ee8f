"""Time and peak memory of reading a large training table, against pyarrow's own CSV reader."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_SENSOR_COUNT = 9
_CHUNK_ROW_COUNT = 50_000
_PROGRAMS = {
    "imports only": "import models.fusion.readers",
    "pyarrow.csv.read_csv": "import models.fusion.readers, pyarrow.csv; pyarrow.csv.read_csv('log.csv')",
    "read_data": "from models.fusion.readers import read_data; read_data('log.yaml')",
    "read_data, with time": "from models.fusion.readers import read_data; read_data('timed.yaml')",
}


def write_table(directory: Path, byte_count: int) -> None:
    names, rng = [f"s{index}" for index in range(_SENSOR_COUNT)], np.random.default_rng(0)
    readings = rng.normal(size=(_CHUNK_ROW_COUNT, _SENSOR_COUNT))
    lines = [",".join(f"{value:.4f}" for value in row) for row in readings]
    with (directory / "log.csv").open("w") as file:
        file.write(f"t,{','.join(names)},gait\n")
        row_count = 0
        while file.tell() < byte_count:
            file.writelines(f"{row_count + i},{line},g{i // 500 % 4}\n" for i, line in enumerate(lines))
            row_count += len(lines)
    description = f"data: log.csv\nsensors: {names}\ntarget: {{class: gait}}\nwindow: 32\nstride: 32\n"
    (directory / "log.yaml").write_text(description)
    (directory / "timed.yaml").write_text(description + "time: {t: ms}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=255)
    with tempfile.TemporaryDirectory() as directory:
        write_table(Path(directory), parser.parse_args().megabytes * 10**6)
        for name, program in _PROGRAMS.items():
            process = subprocess.Popen([sys.executable, "-c", program], cwd=directory)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            cpu_time = usage.ru_utime + usage.ru_stime
            print(f"{name:22} {cpu_time:5.1f} s of CPU, {usage.ru_maxrss / 1024:5.0f} MiB")


if __name__ == "__main__":
    main()
