"""Take items through the stages on Dask workers. Their pieces come back, and are written as on one machine."""

import itertools
import logging
import secrets
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.errors import Problem, RunError, WorkflowError
from clflow.dataflow.jobs.items import Label
from clflow.dataflow.jobs.stages import Outcome, Stages
from clflow.dataflow.loading import load_graph, runnable
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.workflow.inputs import Typed
from clflow.devices.discovery import matching_devices, select_device
from clflow.ops.io.paths import extra

LOCAL = "local"

_CONNECTING_SECONDS = 10
_NO_WORKER_SECONDS = 60
_JOBS_KEPT = 2  # compiled, by a worker whose clients were killed before they could say so
_STATEFUL = "{} carries state from item to item, so the items cannot be spread over a cluster"

_jobs: OrderedDict[str, Stages] = OrderedDict()  # in a worker
_jobs_lock = threading.Lock()


@dataclass(frozen=True)
class _Order:
    """What a worker needs to compile the job for itself. A `local` worker is named for its device."""

    token: str
    file: Path
    digest: str
    inputs: Mapping[str, Typed]
    save: Sequence[str]
    results: set[Path]
    choices: Mapping[str, Any]
    local: bool


class Cluster:
    """A way to spread a job. `inputs` and `choices`, which are `Settings.chosen`'s, are as the user typed them."""

    def __init__(self, address: str, engine: Engine, inputs: Mapping[str, str], choices: Mapping[str, Any]):
        nodes = [node for body in engine.graph.with_bodies() for node in body.nodes if node.op.has_state]
        if nodes:
            raise WorkflowError(
                Problem(_STATEFUL.format(node.op.name), str(engine.graph.file), node.line, node.name) for node in nodes
            )
        self._dask = extra("distributed", "cluster")
        self._address = address
        self._local = address.lower() == LOCAL
        self._choices = choices
        self._open = ExitStack()
        self._inputs = {name: Typed.here(value) for name, value in inputs.items()}

    def __call__(self, stages: Stages, labels: Sequence[Label]) -> Generator[Outcome, None, None]:
        graph = stages.engine.graph
        token = secrets.token_hex(8)
        file = graph.bundle.file if graph.bundle else graph.file
        facts = (file, graph.digest, self._inputs, stages.save, stages.items.left_out, self._choices)
        order = _Order(token, *facts, self._local)
        waiting = iter(labels)
        under_way = deque[tuple[Label, Any]]()
        client = self._open.enter_context(self._client(self._choices["device"] or graph.device or "auto"))
        try:
            room = 0
            counted = -1.0
            for _ in labels:
                if time.monotonic() > counted + 1:  # workers come and go
                    room = 2 + 3 * sum(client.nthreads().values())
                    counted = time.monotonic()
                for label in itertools.islice(waiting, max(0, room - len(under_way))):
                    key = f"clflow-{token}-{label.index}"
                    under_way.append((label, client.submit(_work, order, label, key=key, priority=-label.index)))
                label, future = under_way.popleft()
                outcome = self._outcome(client, future)
                if outcome is None:  # Dask blames all that a dead worker held, so this one gets a try alone
                    for _, other in under_way:
                        self._outcome(client, other)
                    outcome = self._outcome(client, client.submit(_work, order, label, key=f"{future.key}-alone"))
                yield outcome or Outcome(label, error=RunError(Problem("each worker that took this item died")))
        finally:
            under_way.clear()
            if not self._local:
                with suppress(OSError):
                    client.run(_forget, token, on_error="ignore")

    def close(self) -> None:
        """Stopping workers can take longer than Ctrl-C allows, so it waits until the job has finished its files."""
        self._open.close()

    @contextmanager
    def _client(self, choice: Any) -> Iterator[Any]:
        dask = self._dask
        for name in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if not self._local:
            try:
                dask.comm.get_address_host_port(self._address)  # a client that is given nonsense never closes
                client = dask.Client(self._address, timeout=_CONNECTING_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                message = f'cannot reach a Dask scheduler at "{self._address}": {error}'
                raise WorkflowError([Problem(message, node="--cluster")]) from error
            with client:
                yield client
            return
        loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options = loopback | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
        options["preload"] = ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"]  # Ctrl-C is this process's
        workers = {
            str(each): {"cls": dask.Nanny, "options": options} for each in matching_devices(choice) if each.valid
        }
        scheduler = {"cls": dask.Scheduler, "options": loopback | {"port": 0}}
        with dask.SpecCluster(workers, scheduler) as cluster, dask.Client(cluster, set_as_default=False) as client:
            yield client

    def _outcome(self, client: Any, future: Any) -> Outcome | None:
        """None if its workers died."""
        seen = time.monotonic()
        while True:
            try:
                outcome: Outcome = future.result(timeout=2)
            except TimeoutError:
                seen = time.monotonic() if client.nthreads() else seen
                if time.monotonic() > seen + _NO_WORKER_SECONDS:
                    raise RunError(Problem(f"the cluster has had no worker for {_NO_WORKER_SECONDS} s")) from None
            except self._dask.KilledWorker:
                return None
            except self._dask.client.FutureCancelledError as error:
                raise RunError(Problem(f"the cluster was lost: {error}")) from error
            except ModuleNotFoundError as error:
                raise RunError(Problem(f"a worker lacks {error.name}; install clflow on every worker")) from error
            else:
                return outcome


def _work(order: _Order, label: Label) -> Outcome:
    stages = _stages(order)
    if stages.items.labels[label.index : label.index + 1] != [label]:
        raise RunError(Problem("a worker sees other source files than this machine does; they must be shared"))
    outcome = stages.encode(stages.compute(stages.read(label)))
    if outcome.carries:  # in a subflow's own file, which only a trace opens
        raise WorkflowError(Problem(_STATEFUL.format("it"), str(order.file), node=name) for name in outcome.carries)
    outcome.outputs = {}
    return outcome


def _stages(order: _Order) -> Stages:
    with _jobs_lock:
        if order.token not in _jobs:
            graph = runnable(load_graph(str(order.file)), order.choices["allow_code"])
            if graph.digest != order.digest:
                raise RunError(Problem("a worker sees another version of this file", str(order.file)))
            own = select_device(extra("distributed", "cluster").get_worker().name) if order.local else None
            engine = Engine(graph, Settings.chosen(graph, **order.choices, favourite=own))
            _jobs[order.token] = Stages(engine, {}, order.inputs, order.save, order.results)
            while len(_jobs) > _JOBS_KEPT:
                _jobs.popitem(last=False)
        _jobs.move_to_end(order.token)
        return _jobs[order.token]


def _forget(token: str) -> None:
    _jobs.pop(token, None)
