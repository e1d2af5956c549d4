"""Taking a hand-held camera's motion out of some frames."""

from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from vidjax.apps.fabric.release import Frames

Grey = UInt8[np.ndarray, "height width"]

_MOST_CORNERS, _LEAST_CORNERS = 200, 8
_LEAST_GAIN = 0.25  # the share of the background's change that the camera must explain


def steadied(frames: Frames, background: Bool[np.ndarray, "height width"]) -> Frames:
    """Returns the frames as the first one's camera would have seen them.

    They stay as they are unless that calms the background, since on a bare wall the only corners
    to follow are noise and the swatch's own shadow.
    """
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    spacing = max(background.shape) / 50
    mask = background.astype(np.uint8)
    corners = cv2.goodFeaturesToTrack(greys[0], _MOST_CORNERS, 0.01, spacing, mask=mask)
    if corners is None or len(corners) < _LEAST_CORNERS:
        return frames
    motions = [np.eye(2, 3)]
    for grey in greys[1:]:
        motions.append(_camera_motion(greys[0], grey, corners, motions[-1]))

    # Moving a picture by part of a pixel blurs its noise away, which must not pass for a gain.
    soft = [cv2.GaussianBlur(grey, (5, 5), 1) for grey in greys]

    def change(pictures: Any) -> float:
        return float(np.mean([cv2.mean(cv2.absdiff(soft[0], one), mask)[0] for one in pictures]))

    if change(map(_undone, soft, motions)) >= (1 - _LEAST_GAIN) * change(soft):
        return frames
    return np.stack(list(map(_undone, frames, motions)))


def _camera_motion(
    first: Grey, later: Grey, corners: np.ndarray, guess: Float[np.ndarray, "2 3"]
) -> Float[np.ndarray, "2 3"]:
    """Returns the shift, turn and zoom that most corners share, or else the guess."""
    flow: Any = cv2.calcOpticalFlowPyrLK
    expected = cv2.transform(corners, guess)
    moved, found, _ = flow(first, later, corners, expected, flags=cv2.OPTFLOW_USE_INITIAL_FLOW)
    if found.sum() < _LEAST_CORNERS:
        return guess
    pairs = corners[found == 1], moved[found == 1]
    motion, agree = cv2.estimateAffinePartial2D(*pairs, ransacReprojThreshold=0.7)
    return guess if motion is None or agree.sum() < _LEAST_CORNERS else motion


def _undone(picture: np.ndarray, motion: Float[np.ndarray, "2 3"]) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = picture.shape[1::-1]
    return cv2.warpAffine(picture, motion, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
