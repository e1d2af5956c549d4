"""The five cricket scenes of Singh et al. (2023) in words, for `vidjax zeroshot`."""

from ml_collections import ConfigDict

from vidjax.config import base

# A scene is a kind of camera shot, so each sentence says what that shot shows.
SCENES = (
    "bowling: a bowler running in to bowl in a cricket match",
    "bowling: a cricket bowler delivering the ball, seen from behind the umpire",
    "bowling: the length of a cricket pitch, with the bowler in front and the batsman far away",
    "batting: a batsman playing a shot in a cricket match",
    "batting: a cricket batsman swinging his bat in front of the stumps",
    "batting: a batsman at the crease, with the wicketkeeper behind him",
    "boundary: a cricket ball going over the boundary rope",
    "boundary: a fielder chasing the ball across the outfield of a cricket ground",
    "boundary: a wide view of a cricket outfield, with advertising boards at its edge",
    "close-up: a close-up of a cricket player's face",
    "close-up: a head and shoulders portrait of a cricketer",
    "close-up: a close-up of cricket players talking or celebrating",
    "crowd: a crowd of spectators in the stands of a stadium",
    "crowd: fans cheering and waving flags at a cricket match",
    "crowd: people in the audience watching a match",
)


def get_config(preset: str = "") -> ConfigDict:
    config = base.extend("zeroshot", preset)
    config.data.builder = "cricket"
    config.words.update(classes=SCENES, seconds=0.0)  # The paper's model labels stills too.
    return config
