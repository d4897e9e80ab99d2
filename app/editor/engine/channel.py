"""Pass objects between the window and a child process."""

import pickle
import socket
from typing import Any


class Channel:
    """multiprocessing's Connection takes the GIL for every 200 kB of a picture, and so waits for a busy window."""

    def __init__(self, end: socket.socket):
        self._end = end

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._end.sendall(len(data).to_bytes(8))
        self._end.sendall(data)

    def receive(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._end.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data
