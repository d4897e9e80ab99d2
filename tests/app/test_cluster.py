"""Jobs on real worker processes, on loopback."""

import json
import os
import signal
from pathlib import Path

import distributed
import psutil
import pytest

from tests.app.test_commands import command
from tests.app.test_resume import prepare, run, running
from tests.support import files_in, write
from tests.videos import make_video, steady

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "memory_limit": 0}
    with distributed.LocalCluster(n_workers=2, **options) as made, distributed.Client(made) as client:
        yield client


def test_results_order_and_failures_are_as_on_one_machine(cluster):
    flow = prepare(30)
    Path("in/7.png").write_text("junk")
    alone = run(flow, "gain=225", "--out", "alone", status=1)
    spread = run(flow, "gain=225", "--cluster", cluster.scheduler.address, status=1)
    assert files_in("out") == files_in("alone") and len(alone["rejected"]) == 5
    for key in ("done", "failed", "rejected", "skipped", "devices", "said"):
        assert spread[key] == alone[key]


def test_each_worker_compiles_once_and_one_that_is_killed_loses_nothing(cluster):
    flow = prepare(150, 400)
    run(flow, "--out", "alone")

    def plans():
        from clflow.dataflow.jobs.cluster import _jobs

        return [len(stages.engine._segments.cached) for stages in _jobs.values()]

    with running(flow, "--cluster", cluster.scheduler.address, "--json", until="40-soft.png") as process:
        assert [each for each in cluster.run(plans).values() if each not in ([], [3])] == []  # split by work on text
        os.kill(min(cluster.run(os.getpid).values()), signal.SIGKILL)
        assert json.loads(process.communicate()[0])["done"] == 150
    assert files_in("out") == files_in("alone")


def test_a_killed_client_resumes_on_the_cluster(cluster):
    flow = prepare(120, 400)
    run(flow, "--out", "alone")
    with running(flow, "--cluster", cluster.scheduler.address, until="20-soft.png") as process:
        process.kill()
    assert run(flow, "--cluster", cluster.scheduler.address, "--resume")["resumed"] >= 20
    assert files_in("out") == files_in("alone")


def test_a_videos_frames_come_back_in_order(cluster):
    flow = write(f"""
        nodes:
          read: {{op: io.ReadVideo, with: {{path: {make_video("in.mp4", steady(60), sound="aac")}}}}}
          save: {{op: io.WriteVideo, with: {{frame: $read, path: copy.mp4}}}}
    """)
    run(flow, "--out", "alone"), run(flow, "--cluster", cluster.scheduler.address)
    assert files_in("out") == files_in("alone")


def test_local_starts_a_worker_for_each_device_on_loopback_only(cpu, twin):
    flow = prepare(150, 400)
    with running(flow, "--cluster", "local", "--device", "cpu", "--json", until="0-soft.png") as process:
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        listening = {x.laddr.ip for each in family for x in each.net_connections() if x.status == psutil.CONN_LISTEN}
        summary = json.loads(process.communicate()[0])
    assert listening == {"127.0.0.1"} and summary["done"] == 150
    assert {f"{each} {each.full_name}" for each in (cpu, twin)} <= set(summary["devices"])
    assert not psutil.wait_procs(family, timeout=20)[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["motion", "--cluster", "local"], "before: flow.Previous carries state"),
        (["edges", "--cluster", "nonsense://"], "cannot reach a Dask scheduler"),
        (["edges", "--cluster", "local", "--profile", "t.json"], "cannot go with --cluster"),
    ],
)
def test_what_cannot_be_spread_is_refused(words, message):
    assert message in command("run-workflow", *words, status=2).stderr
    assert not Path("out").exists()


def test_an_item_that_kills_its_workers_fails_alone(cluster):
    prepare(8)
    plugin = 'import os\nfrom clflow.ops import op\n@op("my.Fatal")\n'
    Path("fatal.py").write_text(plugin + "def fatal(x):\n    return os._exit(1) if x.max() == 2 else x\n")
    flow = write("""
        plugins: [fatal.py]
        nodes: {read: {op: io.ReadImage, with: {path: in}}, fatal: {op: my.Fatal, with: {x: $read}}}
        outputs: {x: $fatal}
    """)
    summary = run(flow, "--allow-code", "--cluster", cluster.scheduler.address, status=1)
    assert (summary["done"], [each["item"] for each in summary["failed"]]) == (7, ["2.png"])
