"""How the peers read a video: with OpenCV, as the paper does."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from benchmarks.worker import FRAMES_A_VIDEO, STRIDE


def read(path: Path, size: int) -> UInt8[np.ndarray, "frames size size 3"]:
    capture, frames = cv2.VideoCapture(str(path)), []
    for number in range(FRAMES_A_VIDEO * STRIDE):
        capture.grab()
        if number % STRIDE == 0:
            frame = capture.retrieve()[1]
            side = min(frame.shape[:2])
            top, left = ((extent - side) // 2 for extent in frame.shape[:2])
            square = cv2.resize(frame[top : top + side, left : left + side], (size, size))
            frames.append(cv2.cvtColor(square, cv2.COLOR_BGR2RGB))
    capture.release()
    return np.stack(frames)
