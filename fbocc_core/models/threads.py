"""Threads for a small network, which gains more from doing two things at once than from splitting a layer."""

from concurrent.futures import ThreadPoolExecutor

import torch


def side_thread(name: str) -> ThreadPoolExecutor:
    """One thread, on which torch uses half of the cores."""
    cores, executor = torch.get_num_threads(), ThreadPoolExecutor(1, name)
    # torch settles a thread's number when it first asks, so it asks before it sets.
    executor.submit(lambda: torch.set_num_threads(max(1, min(cores, torch.get_num_threads()) // 2))).result()
    torch.set_num_threads(cores)  # or every later thread would start with half
    return executor
