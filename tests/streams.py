"""A camera on loopback: numbered frames, as Motion JPEG over HTTP."""

import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

BITS = 20
_WORTH = [[1 << n] for n in range(BITS)]
# The nodes that read a frame's number back.
READ_NUMBER = f"""
      small:  {{op: image.Resize, with: {{image: $read, width: {BITS}, height: 1, method: nearest}}}}
      bright: {{op: image.InRange, with: {{image: $small, low: 128}}}}
      worth:  {{op: math.Expression, with: {{expression: a * b}}, args: {{a: $bright, b: {_WORTH}}}}}
      number: {{op: ReduceSum, with: {{data: $worth, keepdims: 0}}}}
"""


def numbered(number, size=(160, 48)):
    bits = np.uint8([[number >> n & 1 for n in range(BITS)]]) * 255
    return cv2.resize(bits, size, interpolation=cv2.INTER_NEAREST)


class Camera(ThreadingHTTPServer):
    """It sends a frame for each `release`, or with a `rate`, by the clock. `sent` has when each left."""

    daemon_threads = True

    def __init__(self, port=0, first=0, rate=None, size=(160, 48)):
        super().__init__(("127.0.0.1", port), _Handler)
        self.number, self.rate, self.size = first, rate, size
        self.sent, self.passwords = {}, []
        self.allowed, self.closed = threading.Semaphore(0), threading.Event()
        self.address = f"http://127.0.0.1:{self.server_port}/video.mjpg"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def release(self, count=1):
        self.allowed.release(count)

    def __exit__(self, *_):
        self.closed.set()
        self.release()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        if "secret" in self.path and "Authorization" not in self.headers:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        camera.passwords.append(base64.b64decode(self.headers.get("Authorization", "")[6:]).decode())
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        due = time.monotonic()
        with suppress(OSError):
            while camera.rate or camera.allowed.acquire():
                content = cv2.imencode(".jpg", numbered(camera.number, camera.size))[1].tobytes()
                due += 1 / camera.rate if camera.rate else 0
                if camera.closed.wait(max(0, due - time.monotonic())):
                    return
                camera.sent[camera.number] = time.monotonic()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(content)}\r\n\r\n"
                self.wfile.write(head.encode() + content + b"\r\n")
                camera.number += 1

    def log_message(self, *_):
        pass
