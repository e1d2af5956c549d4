"""Videos of a swatch as a person would film them, made from a video that starts at the release."""

import cv2
import numpy as np

SKIN = (215, 160, 130)


def as_filmed(fall, fps, lead_in, tail=1.5, shape=(2.2, 1.3), shake=0.01, seed=0):
    """Returns frames in which the fall starts after `lead_in` seconds.

    The swatch is a part of a room whose height and width are `shape` times its own. An arm comes
    in and goes before the release, someone walks past at the end, and the camera wanders.
    """
    random, side = np.random.RandomState(seed), fall.shape[1]
    height, width = (2 * round(side * part / 2) for part in shape)
    blocks = random.randint(60, 200, (14, 9, 3)).astype(np.uint8)
    room = cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST)
    top, left = (round((whole - side) * random.uniform(0.2, 0.8)) for whole in (height, width))
    before, after = round(lead_in * fps), round(tail * fps)
    phases = random.uniform(0, 7, (3, 3))
    frames = []
    for number in range(before + len(fall) + after):
        frame, time = room.copy(), number / fps
        shown = np.clip(number - before, 0, len(fall) - 1)
        frame[top : top + side, left : left + side] = fall[shown]
        reach = np.sin(np.pi * np.clip(time / max(lead_in - 0.4, 1e-6), 0, 1))
        if reach > 0.01:
            hand = round(reach * (left + side / 2)), round(top + side * (0.8 - 0.5 * reach))
            cv2.line(frame, (-side // 8, top + side), hand, SKIN, side // 8)
        walked = (number - before - len(fall)) / max(after, 1)
        if walked > 0:
            edge = round(width * (1.5 * walked - 0.4))
            frame[height // 6 :, max(edge, 0) : max(edge + width // 3, 0)] = (40, 50, 90)
        # A hand sways slowly, and trembles faster by less.
        waves = np.sin(2 * np.pi * time * np.array([0.3, 1.1, 4]) + phases) @ [1, 0.4, 0.1]
        motion = cv2.getRotationMatrix2D((width / 2, height / 2), 30 * shake * waves[2], 1)
        motion[:, 2] += shake * side * waves[:2]
        frames.append(cv2.warpAffine(frame, motion, (width, height), borderMode=cv2.BORDER_REFLECT))
    return np.stack(frames)
