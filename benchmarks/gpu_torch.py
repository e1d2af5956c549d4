"""PyTorch's side of the GPU check: timm's models in bfloat16, channels-last and compiled."""

import sys
from collections.abc import Callable

import timm
import torch

from benchmarks.gpu_sizes import CLASSES, SIZES, Sizes, report, report_speeds

DEVICE = "cpu" if sys.argv[-1] == "tiny" else "cuda"
BATCH = 256


class Features(torch.nn.Module):
    """From uint8 frames [N, H, W, 3] to pooled features, as a backbone of vidjax goes."""

    def __init__(self, backbone: str, side: int):
        super().__init__()
        if backbone == "dinov2-small":
            self.network = timm.create_model("vit_small_patch14_dinov2", img_size=side)
        else:
            self.network = timm.create_model(backbone)
        for name in ("mean", "std"):
            values = torch.tensor(self.network.pretrained_cfg[name])
            self.register_buffer(name, values[:, None, None])

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        x = (frames.permute(0, 3, 1, 2) / 255 - self.mean) / self.std  # channels-last already
        output = self.network.forward_features(x.to(torch.bfloat16)).float()
        return output.mean((2, 3)) if output.ndim == 4 else output.mean(1)


def embedding(backbone: str, sizes: Sizes) -> Callable[[], None]:
    model = Features(backbone, sizes.side).eval()
    compiled = torch.compile(model.to(DEVICE, torch.bfloat16, memory_format=torch.channels_last))
    frames = torch.randint(255, (sizes.frames, sizes.side, sizes.side, 3), dtype=torch.uint8)

    @torch.inference_mode()
    def one_round() -> None:
        found = []
        for batch in frames.split(BATCH):
            # Nothing waits for the card, so that copying overlaps with computing.
            pinned = batch.pin_memory() if DEVICE == "cuda" else batch
            found.append(compiled(pinned.to(DEVICE, non_blocking=True)))
        torch.cat(found).cpu()

    return one_round


def fine_tuning(sizes: Sizes) -> Callable[[], None]:
    """As in vidjax, the weights stay in float32 and BatchNorm keeps its statistics."""
    features = Features(sizes.tuned, sizes.side)
    head = torch.nn.Linear(features.network.num_features, CLASSES)
    model = torch.nn.Sequential(features, head).eval().to(DEVICE, memory_format=torch.channels_last)
    trained = [value for name, value in model.named_parameters() if ".network.fc." not in name]
    optimizer = torch.optim.Adam(trained, 1e-5, fused=True)
    shape = (sizes.clips * sizes.clip_frames, sizes.side, sizes.side, 3)
    frames = torch.randint(255, shape, dtype=torch.uint8, device=DEVICE)
    labels = torch.arange(sizes.clips, device=DEVICE) % CLASSES

    @torch.compile
    def loss(frames: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16):
            clips = features(frames).reshape(sizes.clips, sizes.clip_frames, -1)
        return torch.nn.functional.cross_entropy(head(clips.mean(1)), labels)

    def one_round() -> None:
        for _ in range(sizes.steps):
            optimizer.zero_grad()
            loss(frames).backward()
            optimizer.step()
        head.bias.detach().cpu()  # waits for the last step

    return one_round


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu"
    report("timed on", text=f"{card}, PyTorch {torch.__version__}, bfloat16")
    report_speeds(SIZES[sys.argv[-1]], embedding, fine_tuning)
