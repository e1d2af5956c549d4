"""What every pixel model has in common."""

from flax import nnx
from jaxtyping import Array, Float

from vidjax.data.batches import Frames
from vidjax.models.heads.base import Logits, Mask, Vectors, mean_over_time
from vidjax.models.heads.volumes import Volumes


class PixelModel(nnx.Module):
    """Turns a clip's frames and their times into logits. Padding never changes its output."""

    def __call__(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        """`rngs` is given in training only."""
        return self.decide(*self.volumes(x, mask, rngs), rngs)

    def dense_outputs(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None) -> list[Vectors]:
        """Returns the outputs that adaptation aligns. The last is the logits."""
        return [self(x, mask, rngs)]

    def volumes(self, x: Frames, mask: Mask, rngs: nnx.Rngs | None = None) -> tuple[Volumes, Mask]:
        """Returns the last convolution's output, and which of its moments are real."""
        raise NotImplementedError

    def decide(self, x: Volumes, mask: Mask, rngs: nnx.Rngs | None = None) -> Logits:
        raise NotImplementedError

    def embed(self, x: Frames, mask: Mask) -> Float[Array, "clips width"]:
        """Returns a summary of each clip, in which clips of another kind stand apart."""
        last, mask = self.volumes(x, mask)
        return mean_over_time(last.mean(axis=(2, 3)), mask)
