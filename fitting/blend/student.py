"""Distillation: training the small network to predict the teachers' feature maps."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from cbir.arrays import Array, Floats
from cbir.descriptors.blend import network
from fitting.blend.teachers import GRID, MAPS, PRECISION

_SIDE = 64  # Training on smaller pictures than `blend` uses is quicker, and ranks better too.
_BATCH = 128
_GROUP = 16  # Scenes that share a crop, so that one call resizes them all.
_AXES = 128


class Block(nn.Module):
    """A `network.Layer` with batch normalisation. Its kernel is a matrix, as the Muon optimiser needs."""

    def __init__(self, inputs: int, layer: network.Layer) -> None:
        super().__init__()
        self.layer = layer
        self.kernel = nn.Linear(layer.kernel**2 * inputs, layer.channels).weight
        self.norm = nn.BatchNorm2d(layer.channels)

    def forward(self, maps: Tensor) -> Tensor:
        side, stride, channels = self.layer
        kernel = self.kernel.view(channels, side, side, -1).permute(0, 3, 1, 2)
        return torch.relu_(self.norm(functional.conv2d(maps, kernel, None, stride, self.layer.padding)))

    def folded(self) -> tuple[Floats, Floats]:
        """The kernel and bias that `network` uses, with the normalisation folded in."""
        norm = self.norm.state_dict()
        gain = norm["weight"] / torch.sqrt(norm["running_var"] + self.norm.eps)
        kernel = (self.kernel.detach().T * gain).contiguous()
        return kernel.numpy(), (norm["bias"] - gain * norm["running_mean"]).numpy()


def train(targets: Mapping[str, Array], sample_weights: Floats, steps: int) -> dict[str, Floats]:
    """The kernels and biases of `network.LAYERS`, from scenes drawn in proportion to their `sample_weights`."""
    pixels = torch.from_numpy(targets["pixels"])
    teacher_maps = torch.cat([_principal_components(torch.from_numpy(targets[name])) for name in MAPS], dim=2)
    widths = [3, *(layer.channels for layer in network.LAYERS)]
    blocks = [Block(inputs, layer) for inputs, layer in zip(widths, network.LAYERS, strict=False)]
    body, head = nn.Sequential(*blocks), nn.Linear(widths[-1], teacher_maps.shape[2])
    others = nn.ModuleList([head, *(block.norm for block in blocks)]).parameters()
    optimizers = [
        torch.optim.Muon([block.kernel for block in blocks], lr=0.03, weight_decay=0.02),
        torch.optim.AdamW(others, lr=0.006, betas=(0.9, 0.98), weight_decay=0.02, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 50, 1 - step / steps))
        for optimizer in optimizers
    ]
    draws = torch.multinomial(torch.from_numpy(sample_weights), steps * _BATCH, replacement=True)
    for step in trange(steps, desc="network", disable=None):
        groups = draws.view(steps, -1, _GROUP)[step]
        framed = [_random_crop(pixels[group], teacher_maps[group]) for group in groups]
        inputs, wanted = (torch.cat(tensors) for tensors in zip(*framed, strict=True))
        inputs = _color_jitter(inputs).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.bfloat16 == PRECISION):
            predicted = head(body(inputs).permute(0, 2, 3, 1).flatten(1, 2))
        torch.autograd.backward(
            -_mean_cosine(predicted, wanted) - _mean_cosine(predicted.mean(1), wanted.mean(1)) / 2
        )
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    learned = {}
    for number, block in enumerate(blocks):
        learned[f"kernel{number}"], learned[f"bias{number}"] = block.folded()
    return learned


def _mean_cosine(predicted: Tensor, wanted: Tensor) -> Tensor:
    """The mean cosine, over cells and over the teachers' three maps."""
    predicted, wanted = predicted.reshape(-1, _AXES), wanted.reshape(-1, _AXES)
    squares = (predicted * predicted).sum(1) * (wanted * wanted).sum(1)
    return ((predicted * wanted).sum(1) * torch.rsqrt(squares + 1e-6)).float().mean()


def _principal_components(maps: Tensor) -> Tensor:
    """A teacher's maps on their leading principal axes, as (N, GRID², axes)."""
    cells = maps.flatten(1, 2)
    sample = cells[::8].flatten(0, 1).float()
    mean, axes = sample.mean(0), torch.linalg.eigh(sample.T.cov())[1][:, -_AXES:]
    return torch.cat([((block - mean) @ axes).to(PRECISION) for block in torch.split(cells, 1024)])


def _random_crop(pixels: Tensor, teacher_maps: Tensor) -> tuple[Tensor, Tensor]:
    """One random crop, mirrored half of the time, of some scenes and of the teachers' maps of them."""
    side = pixels.shape[1]
    height, width = torch.randint(int(0.71 * side), side + 1, (2,)).tolist()
    top, left = (int(torch.randint(side + 1 - length, ())) for length in (height, width))
    crops = pixels[:, top : top + height, left : left + width].permute(0, 3, 1, 2)
    crops = functional.interpolate(crops, _SIDE, mode="bilinear", antialias=True)
    box = torch.tensor([[[width, 0, 2 * left + width - side], [0, height, 2 * top + height - side]]]) / side
    if torch.rand(()) < 0.5:
        crops = crops.flip(3)
        box[0, 0, 0] *= -1
    # Cropping is linear, so cropping the identity gives the matrix that crops any map.
    grid = functional.affine_grid(box, [1, 1, GRID, GRID], align_corners=False)
    cells = torch.eye(GRID**2).view(1, -1, GRID, GRID)
    cropping = functional.grid_sample(cells, grid, padding_mode="border", align_corners=False)
    return crops.permute(0, 2, 3, 1), cropping.view(GRID**2, -1).T.to(PRECISION) @ teacher_maps


def _color_jitter(pixels: Tensor) -> Tensor:
    """The network's input, with random exposure and saturation. One scene in ten turns grey."""
    shape = (len(pixels), 1, 1)
    saturation = torch.exp(0.15 * torch.randn(shape)) * (torch.rand(shape) > 0.1)
    mix = saturation * torch.eye(3) + (1 - saturation) * torch.tensor([[0.299], [0.587], [0.114]])
    mix *= torch.exp(0.15 * torch.randn(shape)) / 64
    return (pixels.flatten(1, 2).float() @ mix).clamp_(0, 4).sub_(2).view(pixels.shape)
