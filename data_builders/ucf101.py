"""UCF101 (Soomro et al., 2012): all or part of a local copy, split by the official lists."""

from ml_collections import ConfigDict

from vidjax.base.errors import UserError
from vidjax.data import layouts
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing
from vidjax.data.formats import ucf101


class Builder(VideoBuilder):
    name = "ucf101"
    discover = staticmethod(VideoBuilder.any_layout)

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        root = layouts.existing(data.path)
        lists = ucf101.find_lists(root) or ucf101.find_lists(root.parent / "ucfTrainTestlist")
        if lists is None or not root.is_dir():
            raise UserError(
                f"{root} should be a folder with UCF101's videos (UCF-101/), and with its official "
                "lists (ucfTrainTestlist/) in it or beside it."
            )
        return ucf101.listing(root, lists, data.split)

    @classmethod
    def has_official_lists(cls, data: ConfigDict) -> bool:
        return True
