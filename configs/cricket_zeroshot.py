"""The five cricket scenes of Singh et al. (2023) in words, for `vidjax zeroshot`."""

from ml_collections import ConfigDict

from vidjax.config import base

# A scene is a kind of camera shot, so each sentence says what that shot shows.
SCENES = (
    "bowling: a cricket bowler delivering the ball, seen from behind the umpire",
    "bowling: a bowler bowling to a batsman, with the umpire standing behind the stumps",
    "bowling: a bowler delivers the ball to the batsman as the umpire watches",
    "batting: a batsman playing a shot in a cricket match",
    "batting: a batsman hitting the ball with his bat",
    "batting: a lone batsman in helmet and pads playing a drive",
    "boundary: a television picture of a cricket outfield",
    "boundary: a cricket outfield with a single fielder far away",
    "boundary: a wide shot of the green outfield in a cricket broadcast",
    "close-up: a close-up of a cricket player's face",
    "close-up: a close-up of cricket players talking or celebrating",
    "close-up: a close-up of a man's face in a helmet or a cap",
    "crowd: a crowd of spectators in the stands of a stadium",
    "crowd: fans cheering and waving flags at a cricket match",
    "crowd: cricket fans in the crowd, on television",
)


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("zeroshot", preset)
    config.data.builder = "cricket"
    config.words.update(classes=SCENES, seconds=0.0)  # The paper's model labels stills too.
    return config
