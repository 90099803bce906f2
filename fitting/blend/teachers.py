"""The targets for distillation: the feature maps of two pretrained models, DINOv2-small and ResNet-18."""

from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from cbir.arrays import Array

GRID = 4
MAPS = ("dinov2", "resnet_middle", "resnet_last")
_HAS_BFLOAT16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
PRECISION = torch.bfloat16 if _HAS_BFLOAT16 else torch.float32
"""What the networks compute in. On a processor without bfloat16 instructions, that type is far slower."""
_KEPT_SIDE = 96
_BATCH = 32


def targets(scenes: list[Image.Image]) -> dict[str, Array]:
    """The scenes' `pixels`, DINOv2's `summary` of each, and an (N, GRID, GRID, D) map for each of MAPS."""
    pixels = _squares(scenes, _KEPT_SIDE)
    # The student sees few pixels, so teachers that saw many more would only cost more.
    return {"pixels": pixels.numpy(), **_dinov2(_squares(scenes, 112)), **_resnet(pixels)}


@torch.inference_mode()
def _dinov2(pixels: Tensor) -> dict[str, Array]:
    model = _model("facebook/dinov2-small")
    tokens = torch.cat(
        [model(_normalized(batch)).last_hidden_state for batch in torch.split(pixels, _BATCH)]
    ).float()
    parts = tokens[:, 1:].reshape(len(tokens), GRID, 2, GRID, 2, -1).mean((2, 4))
    return {"summary": tokens[:, 0].half().numpy(), "dinov2": parts.half().numpy()}


@torch.inference_mode()
def _resnet(pixels: Tensor) -> dict[str, Array]:
    model, maps = _model("microsoft/resnet-18"), []
    for batch in torch.split(pixels, _BATCH):
        larger = functional.interpolate(batch.permute(0, 3, 1, 2), 128, mode="bicubic", antialias=True)
        stages = model(_normalized(larger.permute(0, 2, 3, 1)), output_hidden_states=True).hidden_states[-2:]
        maps.append([functional.adaptive_avg_pool2d(stage, GRID).sqrt().half() for stage in stages])
    middle, last = (torch.cat(stage).permute(0, 2, 3, 1).numpy() for stage in zip(*maps, strict=True))
    return {"resnet_middle": middle, "resnet_last": last}


def _squares(scenes: list[Image.Image], side: int) -> Tensor:
    return torch.from_numpy(np.array([one.resize((side, side), Image.Resampling.BICUBIC) for one in scenes]))


def _normalized(pixels: Tensor) -> Tensor:
    """(N, H, W, 3) bytes as the standardised (N, 3, H, W) input of both models."""
    scaled = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return scaled.permute(0, 3, 1, 2).to(PRECISION)


@cache
def _model(name: str) -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(name).eval().to(PRECISION)
