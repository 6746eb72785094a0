import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from fbocc_core.cli import app
from fbocc_core.geometry.grid import Grid
from fbocc_core.labels.simulated import write_drives


def test_bench_reports_every_stage_beside_octomap(tmp_path):
    pytest.importorskip("octomap", reason="needs the bench extra")
    list(write_drives(tmp_path / "drives", Grid(), drives=1, frames=3, seed=2))
    arguments = [
        "bench",
        str(tmp_path / "drives"),
        "--frames",
        "2",
        "--weights",
        "none",
        "--json",
        str(tmp_path / "a.json"),
    ]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    figures = json.loads((tmp_path / "a.json").read_text())
    stages = figures["stages"]
    assert list(stages) == ["prepare", "measure", "ground", "predict", "merge", "costmap", "step", "octomap"]
    assert figures["frames"] == 2 and figures["run_ms_per_frame"] > 0
    assert 0 < stages["measure"]["median_ms"] < stages["step"]["median_ms"] <= stages["step"]["p99_ms"]


@pytest.mark.skipif(sys.platform != "linux", reason="torch has another OpenMP library here")
def test_torchs_idle_threads_soon_stop_spinning():
    environment = {key: value for key, value in os.environ.items() if "OMP_" not in key}
    started = subprocess.run(
        [sys.executable, "-c", "import fbocc_core.models.loading"],
        env=environment | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert "GOMP_SPINCOUNT = '1000'" in started.stderr
