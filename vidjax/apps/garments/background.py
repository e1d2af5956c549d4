"""Telling what has come into the picture from the room: Zivkovic's mixture of Gaussians."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from vidjax.apps.garments import geometry
from vidjax.apps.garments.geometry import Mask
from vidjax.video.footage import Picture

_FOREGROUND = 255  # MOG2 marks shadows with less
_LEAST_VARIANCE, _SATURATED = 12, 240
_STEP = 6  # pixels between those from which the light is measured


class Plain:
    """MOG2 as the paper uses it, with shadows removed."""

    def __init__(self, warm_up: Sequence[Picture], config: ConfigDict):
        self.config = config
        self.model = cv2.createBackgroundSubtractorMOG2(varThreshold=config.threshold)
        self.model.setShadowThreshold(config.shadow)
        for count, pixels in enumerate(warm_up, 1):
            self.model.apply(pixels, learningRate=1 / count)

    def subtract(self, pixels: Picture, seconds: float) -> Mask:
        """Returns the foreground of a frame that lasts so long, and learns from all of it."""
        return self.model.apply(pixels, learningRate=self._rate(seconds)) == _FOREGROUND

    def _rate(self, seconds: float) -> float:
        return min(seconds / self.config.memory, 0.05)


class Steady(Plain):
    """Undoes changes of light first, and learns nothing where people and garments are."""

    def __init__(self, warm_up: Sequence[Picture], config: ConfigDict):
        self.room: Picture = np.median(warm_up, axis=0).astype(np.uint8)
        self._exact, self._clear = self.room.astype(np.float32), np.ones(self.room.shape[:2], bool)
        y, x = np.meshgrid(
            *(np.linspace(-1, 1, n) for n in self._clear[::_STEP, ::_STEP].shape), indexing="ij"
        )
        self._terms = np.stack([x**0, x, y, x * x, x * y, y * y], axis=-1).reshape(-1, 6)
        self._burnt = ~self._clear
        super().__init__([self.room], config)
        self.model.setVarMin(_LEAST_VARIANCE)

    def relit(self, pixels: Picture) -> Picture:
        """Returns the frame under the room's own light."""
        gain = cv2.resize(self._gain(pixels), pixels.shape[1::-1])
        self._burnt = cv2.inRange(pixels, (0,) * 3, (_SATURATED - 1,) * 3) == 0
        relit = cv2.multiply(pixels, gain, dtype=cv2.CV_8U)
        # Where the camera is saturated, the truth may be as bright as the room.
        return np.where(pixels >= _SATURATED, np.maximum(relit, self.room), relit)

    def foreground(self, relit: Picture) -> Mask:
        mask = self.model.apply(relit, learningRate=0) == _FOREGROUND
        return geometry.morphed(mask, cv2.MORPH_OPEN, 3)

    def learn(self, relit: Picture, foreground: Mask, kept: Mask, seconds: float) -> None:
        """`kept` is what must stay foreground however long it lies still."""
        kept = kept | (self._burnt & ~foreground)
        seen = cv2.copyTo(self.room, kept.view(np.uint8), relit.copy())
        self.subtract(seen, seconds)
        self._clear = ~(foreground | kept)
        cv2.accumulateWeighted(relit, self._exact, min(seconds, 1), self._clear.view(np.uint8))
        self.room = cv2.convertScaleAbs(self._exact)

    def _gain(self, pixels: Picture) -> Float[np.ndarray, "rows columns 3"]:
        """Fits a smooth surface to the room's brightness over the frame's, ignoring outliers."""
        room, now = (np.float32(p[::_STEP, ::_STEP]) + 0.5 for p in (self.room, pixels))
        ratios, clear = np.log(room / now).reshape(-1, 3), self._clear[::_STEP, ::_STEP].ravel()
        clear = clear & (np.maximum(room, now).max(axis=2).ravel() < _SATURATED)
        clear = clear if clear.mean() > 0.1 else np.ones_like(clear)
        fitted = np.median(ratios[clear], axis=0)
        for _ in range(2):
            errors = np.abs(ratios - fitted).max(axis=1)
            weighted = self._terms.T * clear / (1 + (errors / 0.03) ** 2)
            normal = weighted @ self._terms + np.diag([1e-6] + [10] * 5)
            fitted = self._terms @ np.linalg.solve(normal, weighted @ ratios)
        return np.exp(fitted).astype(np.float32).reshape(room.shape)
