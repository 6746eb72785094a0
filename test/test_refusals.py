"""Every command against every kind of bad input: exit 2, the cause, and no file changed."""
# ruff: noqa: F811

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from label_sets import fbocc, write_occ3d  # noqa: F401
from recordings import drive, messages_of, write_bag
from test_run import write_kitti

from fbocc_core.cli import app
from fbocc_core.models.weights import BUNDLED

SMALL = "--config small.yaml"
# Where it can, a command line asks to replace earlier output, which must survive.
RUN, LABEL = "run kitti --out results --overwrite", "label kitti --out labels --overwrite"
TRAIN, EVAL = "train kitti --out trained --overwrite", "eval labels results --json scores.json --overwrite"
CONVERT, DEMO = "convert kitti --out bag --overwrite", "demo --out demo.mp4 --overwrite"
SIMULATE, EXPORT = "simulate --out drives --overwrite", "export --out model.onnx --overwrite"

# Each bad path, and what the message must say besides its name.
SOURCES = {
    "absent": "does not exist",
    "empty": "holds nothing",
    "empty.mcap": "is empty",
    "junk.mcap": "is no bag",
    "cut.mcap": "no messages",
    "cut.db3": "cut short",
    "small.yaml": "is no bag",
    "labels": "no sensor data",
    "occ3d": "no sensor data",
    "cut_kitti": "can be read",
    "cut_nuscenes": "damaged",
}
CONFIGS = {
    "absent": "No such file",
    "empty": "Is a directory",
    "empty.mcap": "no settings",
    "junk.mcap": "Cannot read",
    "date.yaml": "month",
    "scores.json": "unknown key",
}
WEIGHTS = {
    "absent": "no weights file",
    "empty": "no weights file",
    "empty.mcap": "safetensors",
    "cut.safetensors": "not a whole",
    "foreign.safetensors": "fbocc",
    "foreign.pth": "import-weights",
    "junk.onnx": "",
}
LABELS = {"absent": "not exist", "empty": "labels.npz", "cut_labels": "not a whole", "kitti": "labels.npz"}
JSONS = dict.fromkeys(["absent", "empty", "empty.mcap", "junk.mcap", "cut.json", "list.json"], "")
CHECKPOINTS = dict.fromkeys(["absent", "empty", "empty.mcap", "junk.mcap", "foreign.pth", "cut.pth"], "")
UNWRITABLE = {"small.yaml/below": "Cannot write", "/proc/below": "Cannot write"}
FOLDERS = UNWRITABLE | {"small.yaml": "is a file"}

CASES = [
    (SOURCES, [line.replace("kitti", "{}") for line in (f"{RUN} --weights none", CONVERT)]),
    (SOURCES, [f"label {{}} --out labels --overwrite --weights none {SMALL}", f"{EVAL} --source {{}}"]),
    (SOURCES, ["inspect {}", "check {} --out new", "bench {} --weights none"]),
    ({"absent": "does not exist", "junk.mcap": "is no bag"}, [TRAIN.replace("kitti", "{}")]),
    ({"cut_drives": "simulate"}, ["run {} --out results --overwrite --weights none", "convert {} --out new"]),
    (CONFIGS, [f"{line} --config {{}}" for line in (RUN, LABEL, TRAIN, EVAL, CONVERT, SIMULATE, EXPORT)]),
    (CONFIGS, [f"{line} --config {{}}" for line in ("inspect bag", "check bag --out new", "bench bag")]),
    (WEIGHTS, [f"{line} --weights {{}}" for line in (RUN, LABEL, DEMO, EXPORT, "bench kitti")]),
    (WEIGHTS, [f"{TRAIN} --init {{}}"]),
    (LABELS, [EVAL.replace("labels", "{}"), EVAL.replace("results", "{}"), f"{TRAIN} --labels {{}}"]),
    (JSONS, [f"{EVAL} --compare {{}}", f"{EVAL} --annotations {{}}"]),
    (CHECKPOINTS, ["import-weights {} --out cut.safetensors --overwrite"]),
    (
        {"cut_run": "--overwrite", "foreign_run": "--overwrite"},
        [f"train kitti --labels labels {SMALL} --out {{}}"],
    ),
    (FOLDERS, [f"{line} --out {{}}" for line in (RUN, LABEL, TRAIN, CONVERT, SIMULATE)]),
    (
        FOLDERS,
        [f"{RUN} --weights none --bag {{}}", f"{EVAL} --report {{}}", "check bag --overwrite --out {}"],
    ),
    (UNWRITABLE, [f"{RUN} --video {{}}.mp4", f"{DEMO} --out {{}}.mp4", f"{EXPORT} --out {{}}.onnx"]),
    (UNWRITABLE, ["import-weights foreign.pth --out {}"]),
    (UNWRITABLE | {"empty": ""}, [f"{EVAL} --json {{}}", "inspect bag --overwrite --write-config {}"]),
    (UNWRITABLE, ["bench kitti --json {}"]),
]


def put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def call(line: str) -> None:
    assert not app(shlex.split(line), standalone_mode=False)


def contents(folder: Path) -> dict[Path, tuple[int, int] | None]:
    found = {path: path.stat() for path in folder.rglob("*") if "tensorboard" not in path.parts}
    return {path: (s.st_size, s.st_mtime_ns) if path.is_file() else None for path, s in found.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("refusals")
    put(root / "small.yaml", b"grid: {range: 12.8}\ntraining: {imagenet: false, workers: 0}")
    write_kitti(root / "kitti", 2)
    for number, scan in enumerate(sorted(root.glob("kitti/velodyne/*"))):  # so that `label` needs no network
        put(root / f"kitti/labels/{number:06}.label", bytes(scan.stat().st_size // 4))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        for line in (f"{RUN} --weights none {SMALL}", f"{LABEL} --weights none {SMALL}", EVAL, CONVERT):
            call(line)
    for name in ("demo.mp4", "model.onnx", "trained/weights.safetensors", "drives/drive/0/sensors.npz"):
        put(root / name, b"earlier")
    (root / "empty").mkdir()
    write_occ3d(root / "occ3d", {"one": 1}, {})
    safetensors.numpy.save_file({"weight": np.ones(3)}, root / "foreign.safetensors")
    torch.save({"weight": torch.ones(3)}, root / "foreign.pth")
    database = write_bag(root / "db3", messages_of(drive(2)), "SQLITE3") / "db3.db3"
    for name in ("kitti", "labels"):
        shutil.copytree(root / name, root / f"cut_{name}")
    cut = {
        "cut.mcap": root / "bag/bag.mcap",
        "cut.db3": database,
        "cut.safetensors": BUNDLED,
        "cut.json": root / "scores.json",
        "cut.pth": root / "foreign.pth",
        "cut_run/checkpoint.pt": root / "foreign.pth",
        "cut_nuscenes/v1.0-mini/scene.json": root / "scores.json",
        "cut_drives/drive/0/sensors.npz": root / "labels/kitti/000000/labels.npz",
    } | {path: path for path in (*root.glob("cut_kitti/velodyne/*"), *root.glob("cut_labels/*/*/*"))}
    for name, whole in cut.items():
        put(root / name, whole.read_bytes()[:50])
    put(root / "foreign_run/checkpoint.pt", (root / "foreign.pth").read_bytes())
    junk = np.random.default_rng(0).bytes(500)
    small = {"empty.mcap": b"", "list.json": b"[1]", "date.yaml": b"grid: 2020-13-01"}
    for name, data in (small | {"junk.mcap": junk, "junk.onnx": junk}).items():
        put(root / name, data)
    return root


@pytest.mark.parametrize(
    ("line", "path", "cause"),
    [(line, path, cause) for bad, lines in CASES for line in lines for path, cause in bad.items()],
)
def test_bad_input_is_refused_and_nothing_is_lost(fbocc, folder, monkeypatch, line, path, cause):
    if ".onnx" in line + path:
        pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    monkeypatch.chdir(folder)
    before = contents(folder)
    outcome = fbocc(*line.format(path).split())
    assert outcome.status == 2, outcome.text
    assert cause in outcome.text and path.removesuffix("/below") in outcome.text
    assert contents(folder) == before


def in_new_process(code: str, folder: Path, **environment: str) -> str:
    start = """
import sys, fbocc_core.cli
def fbocc(*arguments):
    sys.argv[1:] = arguments
    try:
        fbocc_core.cli.main()
    except SystemExit as ending:
        print("exit", ending.code, flush=True)
"""
    put(script := folder / "script.py", (start + code).encode())
    options = {"cwd": folder, "env": os.environ | environment, "stderr": subprocess.STDOUT}
    return subprocess.run([sys.executable, script], stdout=subprocess.PIPE, **options).stdout.decode()


def test_a_missing_extra_is_named_with_a_command_that_needs_no_checkout(folder):
    wanted = {
        "demo": ("sim", "embreex"),
        "simulate --out new": ("sim", "embreex"),
        "train sim --out new": ("train", "lightning"),
        "export --out new.onnx": ("onnx", "onnxscript"),
        "bench kitti --weights junk.onnx": ("onnx", "onnxruntime"),
    }
    code = "from fbocc_core.extras import MODULES\n"
    code += "sys.modules.update(dict.fromkeys(sum(MODULES.values(), ())))\n"
    code += "".join(f"fbocc(*{shlex.split(line)})\n" for line in wanted)
    *messages, rest = in_new_process(code, folder).split("exit 2\n")
    assert not rest, rest
    for message, (extra, package) in zip(messages, wanted.values(), strict=True):
        assert f"'{extra}' extra" in message and "-m pip install" in message and package in message


def test_paths_in_any_script_work_in_the_c_locale(tmp_path):
    name = "my données 路上 [1] 50%"
    write_kitti(tmp_path / name / name, 2)
    put(tmp_path / name / "設定.yaml", "grid: {range: 12.8}  # für".encode())
    code = f"""
home, config = {name!r} + "/", ("--weights", "none", "--config", {name!r} + "/設定.yaml")
fbocc("convert", home + {name!r}, "--out", home + "袋 1")
fbocc("label", home + "袋 1", "--out", home + "真 値", *config)
fbocc("run", home + "袋 1", "--out", home + "結 果", "--bag", home + "袋 2", *config)
fbocc("eval", home + "真 値", home + "袋 2", "--report", home + "報 告")
"""
    text = in_new_process(code, tmp_path, LANG="C", LC_ALL="C")
    assert text.count("exit 0") == 4, text
    assert "袋 2" in (tmp_path / name / "報 告/index.html").read_text(encoding="utf-8")
