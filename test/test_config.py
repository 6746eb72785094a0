from pathlib import Path

import pytest
import yaml

from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid

TEXT = "# für den Prüfstand\ngrid:\n  range: 20\ncostmap:\n  # resolution: 0.1\n"


def test_the_default_grid_is_occ3ds():
    assert Config().grid.build() == Grid((-40, -40, -1), 0.4, (200, 200, 16))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert load_config(tmp_path / "a.yaml") == load_config(None, {"grid.range": 20.0})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {voxelsize: 0.2}", "did you mean 'grid.voxel_size'"),
        ("voxel_size: 0.2", "did you mean 'grid.voxel_size'"),
        ("grid: {range: -1}", "grid.range"),
        ("grid: {range: .nan}", "grid.range"),
        ("grid: {range: 200, voxel_size: 0.02}", "over the limit"),
        ("grid: {range: 9}\ngrid: {floor: 0}", "appears twice"),
        ("- grid", "no config"),
        ("", "holds no settings"),
        ("grid: [", "Cannot read"),
        ("grid:\n\trange: 9", "no tabs"),
        ("format_version: 2", "format_version"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "a.yaml")


def test_a_dumped_config_reads_back(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(Config().model_dump(mode="json")))
    assert load_config(tmp_path / "a.yaml") == Config()


def test_every_recipe_is_valid():
    recipes = list((Path(__file__).parents[1] / "recipes").rglob("*.yaml"))
    assert recipes
    assert all(load_config(recipe) != Config() for recipe in recipes)
