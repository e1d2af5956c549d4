"""A user's own data: class folders of videos or stills, or a table of paths and labels."""

from ml_collections import ConfigDict

from vidjax.data import layouts
from vidjax.data.builder import VideoBuilder
from vidjax.data.examples import Listing


class Builder(VideoBuilder):
    name = "folder"
    discover = staticmethod(VideoBuilder.any_layout)

    @classmethod
    def list_examples(cls, data: ConfigDict) -> Listing:
        return layouts.discover(layouts.existing(data.path), layouts.Options.of(data))

    @classmethod
    def has_official_lists(cls, data: ConfigDict) -> bool:
        return layouts.has_official_splits(layouts.existing(data.path))
