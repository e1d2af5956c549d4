"""Writes what Transformers makes of synthetic clips and sentences, with the real weights.

Run it in the peers' environment (`make peers`). It imports nothing of vidjax.
"""

from pathlib import Path

import numpy as np
from make_reference import pictures

FILE = Path(__file__).parent / "fixtures" / "transformers_features.npz"
SENTENCES = [
    "a dog",
    "Coloured RINGS,  on a checked cloth!",
    "un café près de l'église",
]


def clip(frames, size):
    """Returns frames in which one pattern slides and fades into another."""
    first, second = pictures(size).astype(int)
    mixed = [(first * (frames - n) + second * n) // frames for n in range(frames)]
    return np.uint8([np.roll(frame, 5 * n, axis=1) for n, frame in enumerate(mixed)])


def normalized(frames, processor):
    import torch

    x = (frames / 255 - processor.image_mean) / processor.image_std
    return torch.from_numpy(x).float().permute(0, 3, 1, 2)


def xclip(repo="microsoft/xclip-base-patch32"):
    from transformers import AutoProcessor, XCLIPModel

    model, processor = XCLIPModel.from_pretrained(repo), AutoProcessor.from_pretrained(repo)
    words = processor.tokenizer(SENTENCES, padding=True, return_tensors="pt")
    x = normalized(clip(8, 224), processor.image_processor)
    output = model(**words, pixel_values=x[None])
    found = {
        "xclip-frames": output.vision_model_output.pooler_output,
        "xclip-clip": output.video_embeds[0],
        "xclip-sentences": model.text_projection(output.text_model_output.pooler_output),
        "xclip-logits": output.logits_per_video[0],
    }
    for layer in model.vision_model.encoder.layers:
        layer.num_frames = 3
    x = normalized(clip(3, 128), processor.image_processor)
    found["xclip-three-small"] = model.vision_model(x, interpolate_pos_encoding=True).pooler_output
    return found


def siglip(repo="google/siglip-base-patch16-224"):
    from transformers import AutoProcessor, SiglipModel

    model, processor = SiglipModel.from_pretrained(repo), AutoProcessor.from_pretrained(repo)
    words = processor.tokenizer(SENTENCES, padding="max_length", return_tensors="pt")
    output = model(words.input_ids, normalized(clip(2, 224), processor.image_processor))
    return {
        "siglip-frames": output.vision_model_output.pooler_output,
        "siglip-sentences": output.text_model_output.pooler_output,
        "siglip-logits": output.logits_per_image,
    }


def vjepa2(repo="facebook/vjepa2-vitl-fpc64-256"):
    from transformers import AutoVideoProcessor, VJEPA2Model

    # Transformers takes the patches' positions from crop_size, and not from the frames.
    model = VJEPA2Model.from_pretrained(repo, crop_size=48)
    x = normalized(clip(6, 48), AutoVideoProcessor.from_pretrained(repo))
    tokens = model(x[None], skip_predictor=True).last_hidden_state
    return {"vjepa2-moments": tokens.reshape(3, 9, -1).mean(1)}


def main():
    import torch

    with torch.inference_mode():
        found = xclip() | siglip() | vjepa2()
    np.savez_compressed(FILE, **{name: tensor.numpy() for name, tensor in found.items()})


if __name__ == "__main__":
    main()
