"""The node at 10 Hz for a long time, with a fault every few seconds. Run it with `make soak`.

It fails on a crash, a failed frame, a stale "all clear", no recovery, growing memory or latency.
"""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ros_bench import Bench, cells
from ros_robot import Robot
from std_srvs.srv import Trigger

from fbocc_core.sensors.headers import stamp_of

SPELL = 2.5  # seconds of each fault, and of calm after it
BLINDING = ("no lidar", "no pose", "empty scans", "paused")
HARMLESS = ("no camera", "late pose", "duplicates", "reordered", "garbage", "camera clock")
EVENTS = ("loop", "pose jump", "overload", "reset", "parameter", "lifecycle")
MAX_GROWTH = 20.0  # MB, from the second quarter of the run to the last
MAX_LATENCY = 0.25  # seconds, at the 99th percentile in calm spells


def resident_megabytes(pid: int) -> float:
    """Without the libraries' pages: the kernel drops those when it likes, which would hide a leak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem"))) / 1024


class Soak:
    def __init__(self, bench: Bench, weights: str) -> None:
        self.bench, self.robot = bench, bench.drive(clock=True)
        self.problems: list[str] = []
        self.latencies: list[float] = []
        self.memory: list[float] = []
        self._grids: list[tuple[float, bool, float | None]] = []  # when, whether passable, and the latency
        bench.listen("traversability", callback=self._note)
        for output in ("voxels", "voxel_cloud", "costmap", "obstacles"):
            bench.listen(output, callback=lambda _: None)
        self.node = bench.start("use_sim_time:=true", grid={"range": 40.0}, model={"weights": weights})
        bench.passable()

    def spell(self, fault: str) -> None:
        self._inject(fault, self.robot)
        late = self._watch()
        if not late:
            self.problems.append(f"silence during '{fault}'")
        if fault in BLINDING and any(passable for passable, _ in late):
            self.problems.append(f"a stale all-clear during '{fault}'")
        self.robot.faults, self.robot.rate = set(), 10
        late = self._watch()
        if not any(passable for passable, _ in late):
            self.problems.append(f"no recovery after '{fault}'")
        self.latencies += [latency for _, latency in late if latency is not None]
        if self.node.poll() is None:
            self.memory.append(resident_megabytes(self.node.pid))

    def _inject(self, fault: str, robot: Robot) -> None:
        if fault == "loop":
            robot.jump(seconds=-100)
        elif fault == "pose jump":
            robot.jump(metres=200)
        elif fault == "overload":
            robot.rate = 100
        elif fault == "reset":
            self.bench.call("reset", Trigger)
        elif fault == "parameter":
            self.bench.set("costmap.resolution", 0.4)
            time.sleep(0.3)
            self.bench.set("costmap.resolution", 0.2)
        elif fault == "lifecycle":
            self.bench.transition("deactivate")
            self.bench.transition("activate")
        else:
            robot.faults = {fault}

    def _watch(self) -> list[tuple[bool, float | None]]:
        """The grids of a spell that came once the timeout, and half as much again, had passed."""
        self._grids, start = [], time.monotonic()
        time.sleep(SPELL)
        return [(passable, latency) for at, passable, latency in self._grids if at > start + 1.5]

    def _note(self, grid) -> None:
        now, sent = time.monotonic(), self.robot.sent_at.get(stamp_of(grid))
        self._grids.append((now, bool((cells(grid) == 0).any()), sent and now - sent))

    def finish(self) -> None:
        if self.node.poll() is not None:
            self.problems.append(f"the node crashed with {self.node.returncode}")
        elif code := self.bench.interrupt(self.node):
            self.problems.append(f"Ctrl-C gave exit {code}")
        if "Traceback" in self.bench.log:
            self.problems.append("a frame or a callback failed")
        if len(self.memory) < 4 or len(self.latencies) < 4:
            self.problems.append("too few measurements")
            return
        memory = [np.median(quarter) for quarter in np.array_split(self.memory, 4)]
        print("Memory by quarter, MB:", *(f"{megabytes:.0f}" for megabytes in memory))
        for name, percentile in (("median", 50), ("99th percentile", 99)):
            quarters = [np.percentile(quarter, percentile) for quarter in np.array_split(self.latencies, 4)]
            print(
                f"Scan sent to grid received, {name} by quarter, ms:", *(f"{1000 * q:.0f}" for q in quarters)
            )
        if memory[3] - memory[1] > MAX_GROWTH:
            self.problems.append(f"memory grew by more than {MAX_GROWTH:.0f} MB")
        if np.percentile(self.latencies, 99) > MAX_LATENCY:
            self.problems.append(f"latency is over {MAX_LATENCY} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--weights", default="bundled")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="fbocc_soak_"))
    print(f"The node's log is {folder}/log.txt", flush=True)
    with Bench(folder) as bench:
        soak, count = Soak(bench, options.weights), 0
        end = time.monotonic() + 60 * options.minutes
        for fault in itertools.cycle(BLINDING + HARMLESS + EVENTS):
            if time.monotonic() > end or soak.node.poll() is not None:
                break
            soak.spell(fault)
            count += 1
        soak.finish()
    print(f"{count} faults injected.", "Failed: " + "; ".join(soak.problems) if soak.problems else "Passed.")
    sys.exit(bool(soak.problems))


if __name__ == "__main__":
    main()
