"""A user's own data: class folders of videos or stills, or a table of paths and labels."""

from ml_collections import ConfigDict

from vidjax.data import layouts
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing


class Builder(VideoBuilder):
    name = "folder"

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        return layouts.discover(layouts.existing(data.path), data.split)
