"""Streams for the tests: coloured frames, and servers that send them on the loopback address."""

import base64
import contextlib
import http.server
import io
import os
import shutil
import socket
import subprocess
import threading
import time
from fractions import Fraction

import av
import media
import numpy as np
import portpicker
import pytest

RATE = 25
USER, PASSWORD, TOKEN = "viewer", "s3cr3t-pa55", "t0k3n-42"

_MEDIAMTX = f"""
logLevel: error
rtspAddress: 127.0.0.1:%d
rtspTransports: [tcp]
api: no
metrics: no
pprof: no
playback: no
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers:
  - user: {USER}
    pass: {PASSWORD}
    permissions: [action: publish, action: read]
paths:
  camera:
"""


def frames(*parts, size=(32, 32)):
    """Yields (colour, seconds) parts, in the style of the videos that the test runs train on."""
    random = np.random.RandomState(0)
    for colour, seconds in parts:
        for _ in range(round(seconds * RATE)):
            noise = random.randint(-35, 35, (4, 4, 3)).repeat(size[0] // 4, 0)
            yield np.uint8(np.add(media.COLOURS.get(colour, colour), noise.repeat(size[1] // 4, 1)))


def send(file, pictures, start=0, codec="libx264"):
    """Encodes pictures into an open container, and yields after each."""
    options = {"preset": "ultrafast", "tune": "zerolatency", "g": "10", "crf": "10"}
    stream = file.add_stream(codec, RATE, options if codec == "libx264" else {})
    for number, picture in enumerate(pictures):
        if not number:
            stream.height, stream.width = picture.shape[:2]
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = start * RATE + number, Fraction(1, RATE)
        file.mux(stream.encode(frame))
        yield
    file.mux(stream.encode(None))


def encoded(*parts, size=(32, 32), start=0, form="mpegts", codec="libx264"):
    content = io.BytesIO()
    with av.open(content, "w", form) as file:
        list(send(file, frames(*parts, size=size), start, codec))
    return content.getvalue()


@contextlib.contextmanager
def writing(pipe):
    """FFmpeg would hold the GIL while it waits for the pipe's reader, so Python opens it."""
    with (
        open(pipe, "wb", buffering=0) as file,
        av.open(file, "w", "nut", options={"flush_packets": "1"}) as container,
    ):
        yield container


def paced(items, period=1 / RATE):
    """Yields an item every `period` seconds, and at once any that is overdue."""
    start = time.monotonic()
    for number, item in enumerate(items):
        time.sleep(max(start + number * period - time.monotonic(), 0))
        yield item


@contextlib.contextmanager
def running(work):
    """Runs `work(stopped)` on a thread. Its reader may hang up."""

    def guarded():
        with contextlib.suppress(OSError, av.FFmpegError):
            work(stopped)

    stopped = threading.Event()
    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(5)


@contextlib.contextmanager
def http_server(*answers):
    """Yields an address with secrets. Each request gets the next (headers, chunks), or a status."""
    remaining = iter(answers)
    credentials = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == f"Basic {credentials}"
            answer = next(remaining, 404) if is_known else 401
            status, (headers, chunks) = (answer, ({}, [])) if type(answer) is int else (200, answer)
            self.send_response(status)
            for header in {"WWW-Authenticate": 'Basic realm="camera"', **headers}.items():
                self.send_header(*header)
            self.end_headers()
            with contextlib.suppress(OSError):
                for chunk in chunks:
                    self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://{USER}:{PASSWORD}@127.0.0.1:{server.server_port}/live?token={TOKEN}"
        finally:
            server.shutdown()


class RtspServer:
    """MediaMTX, with nothing but RTSP over TCP."""

    def __init__(self, folder):
        self._program = shutil.which("mediamtx")
        if self._program is None:
            pytest.skip("The RTSP server mediamtx is not on the PATH. conda-forge has it.")
        self._folder, self._port = folder, portpicker.pick_unused_port()
        (folder / "mediamtx.yml").write_text(_MEDIAMTX % self._port)
        self.address = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{self._port}/camera"

    @contextlib.contextmanager
    def showing(self, colour, size=(32, 32)):
        """Starts the server, and a camera that sends to it. Both are gone afterwards."""
        is_sending = threading.Event()

        def publish(stopped):
            with av.open(self.address, "w", "rtsp", options={"rtsp_transport": "tcp"}) as file:
                for _ in paced(send(file, frames((colour, 600), size=size))):
                    is_sending.set()
                    if stopped.is_set():
                        return

        environment = {key: value for key, value in os.environ.items() if key[:4] != "MTX_"}
        command = [self._program, "mediamtx.yml"]
        with subprocess.Popen(command, cwd=self._folder, env=environment) as server:
            try:
                while server.poll() is None and not self._is_listening():
                    time.sleep(0.05)
                with running(publish):
                    assert is_sending.wait(30)
                    yield
            finally:
                server.kill()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
