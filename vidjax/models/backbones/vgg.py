"""VGG (Simonyan and Zisserman, 2015), up to its last pooling layer."""

from flax import nnx

from vidjax.models.backbones.base import Backbone, Maps, Stage, conv, max_pool

WIDTHS = (64, 128, 256, 512, 512)


class Block(nnx.Module):
    def __init__(self, inputs: int, width: int, depth: int, rngs: nnx.Rngs):
        self.convs = nnx.List(
            [conv(width if i else inputs, width, 3, bias=True, rngs=rngs) for i in range(depth)]
        )

    def __call__(self, x: Maps) -> Maps:
        for layer in self.convs:
            x = nnx.relu(layer(x))
        return max_pool(x, 2)


class VGG(Backbone):
    interpolation = "bilinear"

    def __init__(self, depths: tuple[int, ...], rngs: nnx.Rngs):
        shapes = zip((3, *WIDTHS[:-1]), WIDTHS, depths, strict=True)
        self.blocks = nnx.List([Block(*shape, rngs) for shape in shapes])

    def stages(self) -> dict[str, Stage]:
        return {f"block{number}": block for number, block in enumerate(self.blocks, 1)}
