"""The sports paper's classifier without a neural backbone. Importing this registers its parts."""

from functools import partial

from vidjax.classical.blocks import Blocks
from vidjax.classical.coder import Coder
from vidjax.models.backbones import BACKBONES, BackboneSpec
from vidjax.models.heads import HEADS

BACKBONES["blocks"] = BackboneSpec(partial(Blocks, True, True))
BACKBONES["blocks-brightness"] = BackboneSpec(partial(Blocks, True, False))
BACKBONES["blocks-colour"] = BackboneSpec(partial(Blocks, False, True))
HEADS["rbm"] = Coder
