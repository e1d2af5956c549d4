"""What a user's name for a source means to FFmpeg, and how to show it without its secrets."""

import dataclasses
import os
import re
import ssl
import sys
import urllib.parse
from pathlib import Path
from typing import Literal

from vidjax.base.errors import UserError

SCHEMES = ("rtsp", "rtsps", "http", "https")

_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
_CAMERA = re.compile(r"camera(?::(.+))?|(\d+)")
_WINDOWS_PIPE = "\\\\.\\pipe\\"
# A playlist from the network must not lead FFmpeg to a local file.
_NETWORK_PROTOCOLS = "http,https,httpproxy,tcp,tls,rtp,udp,crypto"


@dataclasses.dataclass(frozen=True)
class Address:
    kind: Literal["camera", "rtsp", "http", "pipe", "file"]
    name: str  # for messages
    target: str = dataclasses.field(repr=False)  # for FFmpeg alone, since it may hold a password
    format: str | None = None
    options: dict[str, str] = dataclasses.field(default_factory=dict)


def may_hold_secret(text: str) -> bool:
    """Returns whether some text could be an address, even a mistyped one, and is not a file."""
    return bool(re.search(r"://|[@?&]|password", text, re.IGNORECASE)) and not os.path.exists(text)


def parse(source: str | os.PathLike[str]) -> Address:
    text = os.fspath(source)
    if text == "-":
        if os.isatty(0):
            raise UserError("The source - is standard input, so pipe a video into the command.")
        return Address("pipe", "standard input", "fd:", options={"protocol_whitelist": "fd"})
    if _SCHEME.match(text.strip()):
        return _network(text.strip())
    if text.startswith(_WINDOWS_PIPE):
        return _pipe(text)

    path = os.path.expanduser(text)
    if os.path.isfile(path) or os.path.isdir(path):
        return Address("file", text, path)
    if os.path.realpath(path).startswith("/dev/video"):
        return camera(path)
    if os.path.exists(path):
        return _pipe(path)
    if named := _CAMERA.fullmatch(text):
        return camera(named[1] or named[2] or "0")
    name = "The source" if may_hold_secret(text) else repr(text)
    raise UserError(
        f"{name} is not a file or a pipe. An address starts with rtsp:// or http://, a camera is "
        "camera:0 or camera:NAME, and - is standard input."
    )


def camera(device: str, platform: str = sys.platform) -> Address:
    """Returns the address of a camera, given its number, name or path."""
    name = f"camera {device}"
    if platform == "darwin":
        # AVFoundation asks for 29.97 frames a second unless told, which few cameras have.
        return Address("camera", name, f"{device}:none", "avfoundation", {"framerate": "30"})
    if platform == "win32":
        if device.isdecimal():
            raise UserError(
                'On Windows, name the camera as Device Manager does: "camera:Integrated Camera".'
            )
        return Address("camera", name, f"video={device}", "dshow")
    return Address("camera", name, f"/dev/video{device}" if device.isdecimal() else device, "v4l2")


def _pipe(path: str) -> Address:
    target = f"file:{Path(path).absolute()}"
    return Address("pipe", path, target, options={"protocol_whitelist": "file"})


def _network(text: str) -> Address:
    scheme, _, rest = text.partition("://")
    scheme = scheme.lower()
    if scheme not in SCHEMES:
        raise UserError(
            f"An address must start with one of {', '.join(f'{s}://' for s in SCHEMES)}. For "
            "another kind, use: ffmpeg -i ADDRESS -c copy -f mpegts - | vidjax watch RUN -"
        )
    options = {"protocol_whitelist": _NETWORK_PROTOCOLS, "tls_verify": "1"}
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    name, target = f"{scheme}://{_host(rest)}", f"{scheme}://{rest}"
    if scheme.startswith("rtsp"):
        # Over UDP, a busy moment loses packets and smears the picture.
        rtsp = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
        return Address("rtsp", name, target, options=options | rtsp)
    # This lets FFmpeg go on with a file from the byte at which it broke off.
    resuming = {"reconnect": "1", "reconnect_delay_max": "3"}
    return Address("http", name, target, options=options | resuming)


def _host(after_scheme: str) -> str:
    """Returns the host and port alone: cameras also take passwords in the path and the query."""
    try:
        parts = urllib.parse.urlsplit(f"//{after_scheme}")
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UserError(
            "The address has no valid host and port. In a password, write / as %2F, ? as %3F, "
            "# as %23, [ as %5B and ] as %5D."
        )
    # With a / in a password, the user's name and the password's start pass for a host and port.
    if "@" in parts.path + parts.query + parts.fragment:
        return "..."
    return parts.netloc.rpartition("@")[2]
