"""Settings for `vidjax garments`. Times are seconds, and sizes are shares of the frame."""

from ml_collections import ConfigDict

from vidjax.config import base


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict()
    config.method = "tracked"
    config.pictures = "anonymous"
    config.areas = dict(counter=(), staff=())
    config.background = dict(warm_up=3.0, memory=20.0, threshold=16.0, shadow=0.6)
    config.people = dict(weights="coco", size=448, interval=0.5, threshold=0.6, sure=0.95, near=0.5)
    config.garment = dict(min_area=0.005, gap=0.025, confirm=1.0, forget=5.0)
    if base.is_small(preset):
        config.people.update(size=352, interval=0.8)
    return config
