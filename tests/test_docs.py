"""The examples in the README and the manual run."""

import http.client
import http.server
import json
import queue
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from clflow.app.cli import reference
from clflow.dataflow import Workflow
from tests.app.test_commands import command
from tests.support import PHOTOS, files_in, load, rows_of

CHECKOUT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text("utf-8"), re.DOTALL)


def compiled(page):
    Path("example.yaml").write_text(blocks(page, "yaml")[0])
    return Workflow.load("example.yaml").compile(keep=["soft"] if page == "README.md" else [])


def test_the_readmes_workflow():
    assert compiled("README.md").run({"photo": PHOTOS / "coffee.png"})["soft"].shape == (256, 384, 1)
    assert Path("out/coffee-soft.png").exists()


def test_the_workflow_with_branches():
    assert compiled("docs/workflows.md").run()["y"].numpy().tolist() == [-1, 3]


@pytest.mark.parametrize(("place", "check"), [(0, "outputs['mask'].numpy().any()"), (2, "result[3] == 4")])
def test_the_python_examples(place, check):
    names = {}
    exec(blocks("docs/python.md", "python")[place], names)
    assert eval(check, names)


@pytest.fixture
def service(monkeypatch):
    """The manual's, but on a port that is free. Gives a function that posts to it."""
    servers = queue.SimpleQueue()

    class OnAFreePort(http.server.ThreadingHTTPServer):
        def __init__(self, address, handler):
            assert address[0] == "127.0.0.1"
            super().__init__((address[0], 0), handler)
            servers.put(self)

    def post(body, headers=()):
        with closing(http.client.HTTPConnection(*server.server_address, timeout=120)) as connection:
            connection.request("POST", "/", body, dict(headers))
            response = connection.getresponse()
            return response.status, response.read()

    monkeypatch.setattr(http.server, "ThreadingHTTPServer", OnAFreePort)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(exec, blocks("docs/python.md", "python")[1], {}).add_done_callback(servers.put)
        server = servers.get()
        assert isinstance(server, OnAFreePort), server.exception()
        with server:
            yield post
            server.shutdown()


def test_the_service_answers_requests_at_once_and_refuses_bad_ones(service):
    photos = [PHOTOS / name for name in ("coffee.png", "rocket.jpg", "chelsea.png")]
    uploads = [photo.read_bytes() for photo in photos]
    with ThreadPoolExecutor(4) as clients:
        answers = list(clients.map(service, [*uploads, uploads[1][:9000]] * 3))
    assert not Path("out").exists()
    edges = Workflow.load("edges").compile()
    expected = [{"edge_pixels": edges.run({"photo": photo})["mask"].numpy().sum()} for photo in photos]
    assert [status for status, _ in answers] == [200, 200, 200, 400] * 3
    assert [json.loads(body) for status, body in answers if status == 200] == expected * 3
    assert re.search(r"cannot read photo-\d+\.jpg as a picture: it is cut short", json.loads(answers[3][1])["error"])
    assert service(None, {"Content-Length": "60000000"})[0] == 413


def test_the_op_reference_is_current():
    assert (CHECKOUT / "docs/reference.md").read_text("utf-8") == reference.page(), "run ./dev docs"


def test_the_own_kernel_and_ops():
    Path("kernel.yaml").write_text(blocks("docs/own-code.md", "yaml")[0])
    assert Workflow.load("kernel.yaml").compile(allow_code=True).run()["y"].numpy().tolist() == [1, 8, 27]
    Path("mine.py").write_text(blocks("docs/own-code.md", "python")[0])
    workflow = load("""
        plugins: [mine.py]
        nodes:
          detail: {op: my.Detail, with: {image: [[[0], [0], [0]], [[0], [0], [9]]]}}
          peak: {op: my.Brightest, with: {image: $detail, count: 1}}
        outputs: {x: $peak.x}
    """)
    assert workflow.compile(allow_code=True).run()["x"].numpy().tolist() == [2]


def test_the_first_workflows_commands():
    page = "docs/first-workflow.md"
    Path("photos").mkdir()
    for copy in ("photos/a.png", "photos/b.png"):
        shutil.copy(CHECKOUT / "workflows/data/parts.png", copy)
    Path("count.yaml").write_text(blocks(page, "yaml")[0])
    for line in blocks(page, "sh")[0].splitlines():
        command(*shlex.split(line, comments=True))
    assert {"a.threshold.npy", "b.threshold.npy", "table.csv"} <= files_in("out").keys()
    mask = np.load("out/a.threshold.npy").astype(np.uint8)
    assert len(rows_of("out/table.csv")) == 2 * (cv2.connectedComponents(mask)[0] - 1) > 2
