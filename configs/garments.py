"""Settings for `vidjax garments`. Times are seconds, and sizes are shares of the frame."""

from ml_collections import ConfigDict

from vidjax.config import base

KINDS = ("sari", "shirt", "trousers", "dress", "skirt", "jacket", "sweater", "scarf")
PEOPLE = (
    "person",
    "woman seen from behind",
    "man seen from behind",
    "person lying down",
    "person sitting",
    "hand",
)
CARRIED = (
    "bag",
    "backpack",
    "box",
    "shoe",
    "electronic device",
    "cup",
    "bottle",
    "basket",
    "shopping trolley",
)
ROOM = (
    "window curtain",
    "mat on the floor",
    "floor",
    "wall",
    "door",
    "bed",
    "room",
    "piece of furniture",
)


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict()
    config.method = "tracked"
    config.pictures = "anonymous"
    config.areas = dict(counter=(), staff=())
    config.background = dict(warm_up=3.0, memory=20.0, threshold=16.0, shadow=0.6)
    config.people = dict(weights="coco", size=448, interval=0.5, threshold=0.6, sure=0.95, near=0.5)
    config.people.remember = 600.0
    config.garment = dict(min_area=0.005, gap=0.025, confirm=1.0, forget=5.0)
    config.words = dict(check=True, weights="google/siglip-base-patch16-224", threshold=0.4)
    config.words.kinds, config.words.others = KINDS, PEOPLE + CARRIED + ROOM
    if base.is_small(preset):
        config.people.update(size=352, interval=0.8)
    return config
