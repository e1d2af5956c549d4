"""What every pixel model has in common."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vidjax.data.batches import Frames
from vidjax.models.heads.base import Logits, Mask

Volumes = Float[Array, "clips frames height width channels"]


class PixelModel(nnx.Module):
    """Turns a clip's frames and their times into logits. Padding never changes its output."""

    def __call__(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        """`rngs` is given in training only."""
        raise NotImplementedError

    def embed(self, x: Frames, mask: Mask) -> Float[Array, "clips width"]:
        """Returns a summary of each clip, in which clips of another kind stand apart."""
        raise NotImplementedError


class Conv3D(nnx.Module):
    """A convolution without a bias. Sizes and strides are pairs: in time, and in space.

    The kernel is stored as a matrix, which is the form that Muon orthogonalises.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: tuple[int, int],
        stride: tuple[int, int],
        rngs: nnx.Rngs,
    ):
        self.size, self.stride = size, stride
        shape = (size[0] * size[1] ** 2 * inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), shape))

    def __call__(self, x: Volumes) -> Volumes:
        # XLA's own 3D convolution trains ten times slower on a CPU than a 2D one over
        # neighbouring frames stacked as channels.
        (span, side), (step, stride), frames = self.size, self.stride, x.shape[1]
        x = jnp.pad(x, [(0, 0), ((span - 1) // 2, span // 2), (0, 0), (0, 0), (0, 0)])
        x = jnp.concatenate([x[:, at : at + frames : step] for at in range(span)], axis=-1)
        if side == 1:
            return x[:, :, ::stride, ::stride] @ self.kernel[...]
        y = jax.lax.conv_general_dilated(
            x.reshape(-1, *x.shape[2:]),
            self.kernel[...].reshape(side, side, x.shape[-1], -1),
            (stride, stride),
            [((side - 1) // 2, side // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return y.reshape(*x.shape[:2], *y.shape[1:])
