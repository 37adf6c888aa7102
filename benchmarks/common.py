"""Running whole processes and measuring them."""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HISTOBRIDGE = (sys.executable, "-m", "histobridge")


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder with kidney/, nuclei/ and lung/")
    return result


def timed(*command, limit=None):
    """Wall seconds, peak megabytes and standard output of one process. Needs Linux.

    One that is stopped after `limit` seconds has None for its output.
    """
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=output)
        stopper = threading.Timer(limit, process.kill)
        stopper.daemon = True
        stopper.start()
        _, status, usage = os.wait4(process.pid, 0)
        stopper.cancel()
        seconds = time.perf_counter() - started
        if limit and seconds >= limit:
            return seconds, usage.ru_maxrss / 1024, None
        if status:
            raise SystemExit(f"failed: {' '.join(map(str, command))}")
        output.seek(0)
        return seconds, usage.ru_maxrss / 1024, output.read().decode()


def histobridge(*arguments):
    return timed(*HISTOBRIDGE, *arguments)


def scores(predicted, truth, *flags):
    return json.loads(histobridge("evaluate", predicted, truth, "--json", *flags)[2])


def helper(module, *arguments):
    """In another process, because a child's peak memory is never counted below its parent's."""
    return timed(sys.executable, "-W", "ignore", "-m", f"benchmarks.{module}", *arguments)[2]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def side_by_side(function, items, jobs):
    """Like `map`, in new processes that each have their share of the cores. Needs Linux."""
    context = multiprocessing.get_context("spawn")
    shares, cores = context.Queue(), sorted(os.sched_getaffinity(0))
    for job in range(jobs):
        shares.put(cores[job % len(cores) :: jobs])
    with ProcessPoolExecutor(jobs, context, _take_cores, (shares,)) as pool:
        yield from pool.map(function, items)


def _take_cores(shares):
    os.sched_setaffinity(0, shares.get())
