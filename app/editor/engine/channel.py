"""Pass objects between the window and a child process."""

import pickle
import socket
from typing import Any

import numpy as np

_LEAST_APART = 1 << 16  # bytes of an array, from which it is sent as it lies in memory


class Channel:
    """multiprocessing's Connection takes the GIL for every 200 kB of a picture, and so waits for a busy window."""

    def __init__(self, end: socket.socket):
        self._end = end
        if end.family in (socket.AF_INET, socket.AF_INET6):  # as a pair is on Windows; TCP holds small messages back
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, message: object) -> None:
        parts: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LEAST_APART:
                return True
            parts.append(buffer.raw())
            return False

        body = pickle.dumps(message, 5, buffer_callback=stays_inside)
        sizes = [len(parts) + 1, len(body), *(part.nbytes for part in parts)]
        self._end.sendall(np.array(sizes, np.int64).tobytes() + body)
        for part in parts:
            self._end.sendall(part)

    def receive(self) -> Any:
        (count,) = self._read(8).cast("q")
        body, *parts = map(self._read, self._read(8 * count).cast("q"))
        return pickle.loads(body, buffers=parts)

    def _read(self, size: int) -> memoryview:
        data = np.empty(size, np.uint8).data
        done = 0
        while done < size:
            if not (more := self._end.recv_into(data[done:], size - done, socket.MSG_WAITALL)):
                raise EOFError
            done += more
        return data
