"""Recognising the pictures that go with a clip and are no examples of their own."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from vidjax.video import files, frame_folders, frame_names

_PREVIEW = r"(?:thumb(?:nail)?s?|posters?|previews?|covers?|folder|fanart)"
_PREVIEW_NAME = re.compile(rf"(?i)[\W_]*{_PREVIEW}")
_PREVIEW_FOLDER = re.compile(r"(?i)[\W_]*(thumbnails?|thumbs|posters|previews|covers)")
_PREVIEW_AFFIX = re.compile(rf"^{_PREVIEW}[\W_]+|[\W_]+{_PREVIEW}(?:[\W_]*\d+)?$")
_OTHER_SIGNAL = re.compile(
    r"(?i)(\w+[\W_])?((opt(ical)?)?flows?([\W_]?[xyuv])?|depth|masks?|ground_?truth)([\W_]\w+)?"
)


def among(clips: Sequence[Path], root: Path) -> dict[Path, str]:
    """Returns the stills and folders of frames below `root` that go with another clip, and why."""
    folders = set(filter(os.path.isdir, clips))
    pictures = [clip for clip in clips if clip in folders or files.is_still(clip)]
    if not pictures:
        return {}
    videos = set(clips).difference(pictures)
    moving = {(clip.parent, _name(clip)) for clip in videos | folders}
    with_clips = {folder for folder, _ in moving}
    in_named_folder = {(video.parent.name, _name(video)) for video in videos}
    unwanted = _unwanted_folders(clips, folders, root, has_clips=bool(videos) or len(folders) > 1)

    def reason(clip: Path) -> str:
        if holder_reason := unwanted.get(clip if clip in folders else clip.parent):
            return holder_reason
        if clip in folders:
            is_copy = clip.parent != root and (clip.parent.name, _name(clip)) in in_named_folder
            return "holds the frames of a video of the same name" if is_copy else ""
        if frame_names.is_flow(clip.name):
            return "is a picture of optical flow"
        if (clip.parent, _name(clip)) in moving:
            return "is the still that goes with a video of the same name"
        is_preview = clip.parent in with_clips and _PREVIEW_NAME.fullmatch(clip.stem)
        return "is a thumbnail" if is_preview or clip.parent in folders else ""

    return {clip: why for clip in pictures if (why := reason(clip))}


def _name(clip: Path) -> str:
    """Returns what a.mp4, a.mp4.jpg, a_thumb.jpg and a Live Photo's a_HEVC.MOV have in common."""
    name = _PREVIEW_AFFIX.sub("", files.stem(clip.name).casefold())
    return files.stem(name).removesuffix("_hevc")


def _unwanted_folders(
    clips: Sequence[Path], clip_folders: set[Path], root: Path, has_clips: bool
) -> dict[Path, str]:
    """Returns the folders such as flow/ and thumbnails/, and all below them, with the reason.

    A class may have such a name, so each counts only beside what it would go with.
    """
    with_media = {clip.parent for clip in clips} | clip_folders
    folders = {above for folder in with_media for above in (folder, *folder.parents)}
    folders = {folder for folder in folders if root in folder.parents}
    with_colours = clip_folders | {f.parent for f in folders if _holds_colours(f.name)}
    with_clip_folders = {folder.parent for folder in clip_folders}  # as a gesture's thumbs/ is
    unwanted: dict[Path, str] = {}
    for folder in sorted(folders):
        is_in_a_class = folder.parent in with_media and folder.parent != root
        is_previews = bool(_PREVIEW_FOLDER.fullmatch(folder.name))
        if folder.parent in unwanted:
            unwanted[folder] = unwanted[folder.parent]
        elif _OTHER_SIGNAL.fullmatch(folder.name) and folder.parent in with_colours:
            unwanted[folder] = "is optical flow, depth or a mask that goes with other pictures"
        elif is_previews and (is_in_a_class or (has_clips and folder not in with_clip_folders)):
            unwanted[folder] = "is a thumbnail"
    return unwanted


def _holds_colours(name: str) -> bool:
    words = re.split(r"[\W_]+", name)
    is_named_so = any(frame_folders.INNER_FOLDER.fullmatch(w) or w == "videos" for w in words)
    return is_named_so and not _OTHER_SIGNAL.fullmatch(name)
