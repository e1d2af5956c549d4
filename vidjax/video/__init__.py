"""Reading and writing videos and stills."""

from vidjax.video.clips import find_clips
from vidjax.video.decode import Clip, read_video
from vidjax.video.encode import write_video
from vidjax.video.files import find_media, is_media
from vidjax.video.source import Encoded

__all__ = ["Clip", "Encoded", "find_clips", "find_media", "is_media", "read_video", "write_video"]
