"""The parts of the ROS package that need no ROS."""

import threading
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.config.reference import reference_page, settings_of
from fbocc_core.frame import Camera
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.result import Scan
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sources.messages import header
from fbocc_core.sources.result_messages import OUTPUTS
from fbocc_core.viz.overlay import lidar_overlay
from fbocc_ros.losses import Losses
from fbocc_ros.worker import Worker

ROOT = Path(__file__).parents[1]


def test_the_parameter_page_is_current():
    assert (ROOT / "docs/parameters.md").read_text(encoding="utf-8") == reference_page(), (
        "run: make parameters"
    )
    assert all(setting.description for setting in settings_of(Config()))


@pytest.mark.parametrize("name", ["nuscenes", "kitti", "lidar_only"])
def test_the_example_configs_load_and_so_do_their_commented_settings(name, tmp_path):
    path = ROOT / "config" / f"{name}.yaml"
    assert load_config(path) != Config()
    (tmp_path / "all.yaml").write_text(path.read_text().replace("#-", ""))
    load_config(tmp_path / "all.yaml")


def test_nav2_and_rviz_name_topics_that_exist():
    for name in ("nav2.yaml", "occupancy.rviz"):
        words = yaml.safe_dump(yaml.safe_load((ROOT / "config" / name).read_text())).split()
        topics = {word.partition("occupancy/")[2] for word in words if "occupancy/" in word}
        assert topics and topics <= {*OUTPUTS, "debug/scan", "debug/overlay"}


def test_the_rviz_view_has_the_keys_that_rviz_reads_without_a_default():
    window = yaml.safe_load((ROOT / "config/occupancy.rviz").read_text())["Window Geometry"]
    assert window["Hide Left Dock"] is window["Hide Right Dock"] is False


def test_the_package_and_the_library_have_one_version():
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert f'\nversion = "{version}"' in (ROOT / "pyproject.toml").read_text()


def test_the_worker_takes_the_newest_item_and_survives_errors():
    busy, release, finished, seen = threading.Event(), threading.Event(), threading.Event(), []

    def work(item):
        seen.append(item)
        if item == 0:
            busy.set()
            release.wait()
            raise ValueError("bad frame")
        finished.set()

    worker = Worker(work)
    worker.offer(0)
    busy.wait()
    for item in range(1, 6):
        worker.offer(item)
    worker.before_next(lambda: seen.append("reset"))
    release.set()
    finished.wait()
    worker.close()
    assert seen == [0, "reset", 5]
    assert (worker.done, worker.skipped, worker.failed, worker.error) == (1, 4, 1, "")


@pytest.mark.parametrize(
    ("ticks", "size", "lost"),
    [
        (range(20), 10**6, False),
        ([*range(10), *range(18, 28)], 10**6, False),  # one outage
        ([*range(50, 70), *range(8)], 10**6, False),  # a loop
        ([tick for tick in range(50) if tick % 5 < 2], 10**6, True),
        ([tick for tick in range(50) if tick % 5 < 2], 1000, False),  # too small to be the transport's fault
    ],
)
def test_losses_show_as_gaps_in_the_stamps(ticks, size, lost):
    losses, data = Losses(), bytes(size)
    for tick in ticks:
        losses.add("points", SimpleNamespace(header=header(tick * 10**8 + tick % 3 * 10**6, ""), data=data))
    assert ("shared_memory.xml" in losses.warning("points", None)) == lost


def test_the_overlay_uses_each_cameras_own_pose():
    black = ArrayImage(np.zeros((360, 640, 3), np.uint8))
    camera = Camera("front", 0, np.eye(4), BODY_FROM_OPTICAL, Lens(640, 360, 100, 100, 320, 180), black)
    moved = replace(camera, world_from_ego=from_euler((0, 1, 0)))
    scan = Scan(np.zeros(3), np.array([[10, 0, 1], [-10, 0, 0]], np.float32))
    picture = lidar_overlay([camera, moved], SimpleNamespace(scans=(scan,), world_from_ego=np.eye(4)))
    rows, columns = np.nonzero(picture.any(axis=2))
    assert (set(rows), set(columns)) == ({170, 171}, {320, 321, 970, 971})
    assert not black.pixels.any()
