"""A real Dask scheduler and two worker processes on loopback."""

import subprocess
import sys
import threading

import pytest
from distributed import Client, LocalCluster

import histobridge
from tests.helpers import RED, TISSUE, annotate, disc, one_line_error, painted, write_slide


@pytest.fixture
def cluster(tmp_path):
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as local, Client(local) as client:
        flags = ("--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1")
        command = (sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address)
        workers = {
            name: subprocess.Popen([*command, *flags, f"--name={name}"], cwd=tmp_path.parent)
            for name in ("first", "second")
        }
        try:
            client.wait_for_workers(2, timeout=120)
            yield local, workers
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results(
    cluster, color_model, tmp_path, monkeypatch
):
    local, workers = cluster
    monkeypatch.chdir(tmp_path)
    for number in range(6):
        shape = disc(100 + 20 * number, 100, 40)
        write_slide(
            tmp_path / f"slides/{number}.tif", painted(600, 400, (shape, RED), ground=TISSUE)
        )
        annotate(tmp_path / f"slides/{number}.xml", ("Red", shape))
    (tmp_path / "slides/bad.tif").write_bytes(b"not a slide")
    finished, was_busy = threading.Event(), []

    def kill_at_work():
        while not finished.wait(0.005):
            states = {each.name: each for each in list(local.scheduler.workers.values())}
            if states["first"].executing or states["first"].processing:
                was_busy.append(workers["first"].kill())
                return

    for name, scheduler in (("local", None), ("cluster", local.scheduler_address)):
        histobridge.import_xml("slides", f"{name}-study", scheduler=scheduler)
        killer = threading.Thread(target=kill_at_work if scheduler else None)
        killer.start()
        try:
            options = {"exports": ["imagescope", "mask"], "tile": 32, "scheduler": scheduler}
            result = histobridge.segment("slides", color_model, name, **options)
        finally:
            if scheduler:
                finished.set()
            killer.join()
        assert len(result.segmented) == 6 and len(result.failed) == 1
    assert was_busy and len(local.scheduler.workers) == 1
    names = [f"{number}.{suffix}" for number in range(6) for suffix in ("geojson", "xml")]
    for name in [*(f"{{}}/{n}" for n in (*names, "objects.csv")), "{}-study/study.json"]:
        ours, theirs = (tmp_path / name.format(side) for side in ("local", "cluster"))
        assert ours.read_bytes() == theirs.read_bytes()
    assert len(list(tmp_path.glob("cluster-study/masks/*"))) == 6


def test_an_address_that_is_none_gives_one_line(cli, color_model, tmp_path):
    slide = write_slide(tmp_path / "a.tif", painted(99, 99, ground=TISSUE))
    command = ("segment", slide, "--model", color_model, "--out", tmp_path / "out")
    one_line_error(cli(*command, "--scheduler", "no-such-scheme://"), "No Dask scheduler")
    assert not (tmp_path / "out").exists()
