"""Runs each contender in its own process, so that peak memory is its own, and prints the ratios."""

import multiprocessing
import os
import platform
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version

from clinrepro.steps.__main__ import peak_memory_mb

START = {"method": "spawn"}


def begin(device):
    """On a GPU the memory that counts is the card's, so contenders may share their imports."""
    if device == "cuda":
        START["method"] = "forkserver"
        multiprocessing.set_forkserver_preload(["benchmarks.bert_step", "torch._dynamo"])
    cores = len(os.sched_getaffinity(0))
    print(f"Generated data; {cores} cores, Python {platform.python_version()}, torch {version('torch')}.")


def median_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def _measured(contender, arguments):
    seconds, check, *memory = contender(*arguments)
    return seconds, check, memory[0] if memory else peak_memory_mb()


def measure(contender, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context(START["method"])) as pool:
        return pool.submit(_measured, contender, arguments).result()


def compare(title, contenders, *arguments):
    """A contender returns its seconds and a value that all must agree on, and may add its own peak MB."""
    print(
        f"\n{title}\n\n| | seconds | peak MB | clinrepro is faster by |\n| --- | --- | --- | --- |",
        flush=True,
    )
    ours = None
    for name, contender in contenders.items():
        seconds, check, memory = measure(contender, *arguments)
        ours = ours or (seconds, check)
        if check != ours[1]:
            raise SystemExit(f"{name} did other work: {check} against {ours[1]}")
        print(f"| {name} | {seconds:.3g} | {memory:,} | {seconds / ours[0]:.1f}× |", flush=True)
