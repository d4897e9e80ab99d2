"""What an executable's plans share: streams, and the record of what is under way on them."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from clflow.dataflow.compiler.schedule import StreamId
from clflow.dataflow.compiler.steps import Step
from clflow.devices import DeviceError, Event, Stream

_MOST_IN_FLIGHT = 2  # replays; without a bound, a caller who reads nothing would fill memory with commands


@dataclass(frozen=True)
class Span:
    """A step that ran, for the profile, and the free sizes that it had."""

    step: Step
    stream_id: StreamId
    event: Event
    sizes: Sequence[int]


class Resources:
    """`pinned` has each node that cost a plan by needing a free size as a plain number, with that size's name."""

    def __init__(self, *, profile: bool):
        self.spans: list[Span] | None = [] if profile else None
        self.streams: dict[StreamId, Stream] = {}
        self.latest: dict[StreamId, Event] = {}
        self.plans_made = 0
        self.pinned: dict[str, str] = {}
        self._replays: deque[list[Event]] = deque()

    def stream(self, stream_id: StreamId) -> Stream:
        if stream_id not in self.streams:
            self.streams[stream_id] = Stream(stream_id[0], timed=self.spans is not None)
        return self.streams[stream_id]

    def latest_beside(self, stream_id: StreamId) -> list[Event]:
        """What a replay's first step on a stream waits for: the replay before may still be using the scratch."""
        return [event for other, event in self.latest.items() if other != stream_id]

    def make_room(self) -> None:
        try:
            while len(self._replays) >= _MOST_IN_FLIGHT:
                for event in self._replays.popleft():
                    event.wait()
        except DeviceError:
            self.drain()

    def drain(self) -> None:
        """Finish every replay, and start afresh. A failure is reported to whoever reads its results."""
        for stream in self.streams.values():
            with suppress(DeviceError):
                stream.synchronize()
        self.latest.clear()
        self._replays.clear()

    def submitted(self, last: Mapping[StreamId, Event], needed: object) -> None:
        """Note a replay's last event on each stream, and keep what it needs alive until then."""
        last = {stream_id: event for stream_id, event in last.items() if not event._ended}
        if not last:
            return
        for stream_id, event in last.items():
            self.streams[stream_id]._context.hold(event, needed)
            self.streams[stream_id].native.flush()
        self.latest |= last
        self._replays.append(list(last.values()))
