import os
from pathlib import Path

import pytest
from hypothesis import settings
from published import golden, r50_file, stand_in  # noqa: F401

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of real recordings and reference outputs, which are not part of the project."""
    folder = Path(os.environ.get("FBOCC_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real test data in {folder}: set FBOCC_TEST_DATA")
    return folder


@pytest.fixture
def bench(tmp_path: Path):
    """Starts the node in another process, and talks to it over DDS."""
    from ros_bench import Bench

    with Bench(tmp_path) as bench:
        yield bench
