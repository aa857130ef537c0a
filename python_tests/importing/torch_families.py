"""The community's architectures as plain torch modules, under the names that their files have."""

import re

import numpy as np
import torch
import torch.nn.functional as F
from support import largest_difference
from torch import nn

from armcuda import Upscaler


def conv(inputs, outputs, kernel=3, **options):
    return nn.Conv2d(inputs, outputs, kernel, **{"padding": kernel // 2, **options})


class Compact(nn.Module):
    def __init__(self, scale=2, channels=3, width=6, depth=2):
        super().__init__()
        layers = [conv(channels, width)]
        for outputs in (*[width] * depth, channels * scale**2):
            layers += [nn.PReLU(width), conv(width, outputs)]
        self.body, self.scale = nn.Sequential(*layers), scale

    def forward(self, x):
        return F.pixel_shuffle(self.body(x), self.scale) + F.interpolate(x, None, self.scale)


class Branches(nn.Module):
    """A layer of SPAN as it trains. `eval_conv` is stale, as it is in a checkpoint."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.sk, self.eval_conv = conv(inputs, outputs, 1), conv(inputs, outputs)
        self.conv = nn.Sequential(
            conv(inputs, 2 * inputs, 1),
            conv(2 * inputs, 2 * outputs, padding=0),
            conv(2 * outputs, outputs, 1),
        )

    def forward(self, x):
        return self.conv(F.pad(x, [1] * 4)) + self.sk(x)


class Fused(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.eval_conv = conv(inputs, outputs)

    def forward(self, x):
        return self.eval_conv(x)


class Span(nn.Module):
    def __init__(self, scale=2, channels=3, layer=Branches, norm=True, width=4):
        super().__init__()
        self.conv_1, self.conv_2 = layer(channels, width), layer(width, width)
        for block in range(1, 7):
            layers = {f"c{number}_r": layer(width, width) for number in (1, 2, 3)}
            self.add_module(f"block_{block}", nn.ModuleDict(layers))
        self.conv_cat = conv(4 * width, width, 1)
        self.upsampler = nn.Sequential(conv(width, channels * scale**2), nn.PixelShuffle(scale))
        self.register_buffer("no_norm", None if norm else torch.zeros(1))

    def forward(self, x):
        if self.no_norm is None:
            x = (x - torch.tensor([0.4488, 0.4371, 0.4040]).view(1, 3, 1, 1).to(x)) * 255
        results = [self.conv_1(x)]
        for number in range(1, 7):
            block = self.get_submodule(f"block_{number}")
            opened = block.c1_r(results[-1])
            y = block.c3_r(F.silu(block.c2_r(F.silu(opened, inplace=True))))
            results.append((y + results[-1]) * (y.sigmoid() - 0.5))
        joined = torch.cat([results[0], self.conv_2(results[-1]), results[1], opened], 1)
        return self.upsampler(self.conv_cat(joined))


class Dense(nn.Module):
    def __init__(self, width, growth, plus):
        super().__init__()
        for index in range(5):
            outputs = growth if index < 4 else width
            self.add_module(f"conv{index + 1}", conv(width + index * growth, outputs))
        self.conv1x1 = conv(width, growth, 1, bias=False) if plus else None

    def forward(self, x):
        def layer(which, *sources):
            return F.leaky_relu(which(torch.cat(sources, 1)), 0.2)

        a = layer(self.conv1, x)
        b = layer(self.conv2, x, a)
        b = b + self.conv1x1(x) if self.conv1x1 else b
        c = layer(self.conv3, x, a, b)
        d = layer(self.conv4, x, a, b, c)
        d = d + b if self.conv1x1 else d
        return self.conv5(torch.cat([x, a, b, c, d], 1)) * 0.2 + x


class Esrgan(nn.Module):
    """Under Real-ESRGAN's names."""

    def __init__(self, steps=2, channels=3, fold=1, plus=False, shuffles=False, blocks=2):
        super().__init__()
        width, self.fold, self.steps, self.shuffles = 6, fold, steps, shuffles
        self.conv_first = conv(channels * fold**2, width)
        self.body = nn.ModuleList(
            nn.ModuleDict({f"rdb{n}": Dense(width, 2, plus) for n in (1, 2, 3)})
            for _ in range(blocks)
        )
        self.conv_body = conv(width, width)
        for step in range(1, steps + 1):
            self.add_module(f"conv_up{step}", conv(width, width * (4 if shuffles else 1)))
        self.conv_hr, self.conv_last = conv(width, width), conv(width, channels)

    def forward(self, x):
        first = x = self.conv_first(F.pixel_unshuffle(x, self.fold) if self.fold > 1 else x)
        for block in self.body:
            x = block.rdb3(block.rdb2(block.rdb1(x))) * 0.2 + x
        x = first + self.conv_body(x)
        for step in range(1, self.steps + 1):
            layer = self.get_submodule(f"conv_up{step}")
            x = F.pixel_shuffle(layer(x), 2) if self.shuffles else layer(F.interpolate(x, None, 2))
            x = F.leaky_relu(x, 0.2)
        return self.conv_last(F.leaky_relu(self.conv_hr(x), 0.2))

    def named_as(self, naming):
        end = 3 * self.steps + 2
        renamings = {
            "real": {},
            "bsrgan": {
                r"^body": "RRDB_trunk",
                "rdb": "RDB",
                "conv_body": "trunk_conv",
                "conv_up": "upconv",
                "conv_hr": "HRconv",
            },
            "old": {
                "conv_first": "model.0",
                r"^body": "model.1.sub",
                "rdb": "RDB",
                r"(conv\d)\.": r"\1.0.",
                "conv_body": f"model.1.sub.{len(self.body)}",
                r"conv_up(\d)": lambda found: f"model.{3 * int(found[1]) - self.shuffles}",
                "conv_hr": f"model.{end}",
                "conv_last": f"model.{end + 2}",
            },
        }
        state = self.state_dict()
        for old, new in renamings[naming].items():
            state = {re.sub(old, new, key): tensor for key, tensor in state.items()}
        return state


@torch.no_grad()
def lively(network, channels=3):
    """Gives it seeded weights with which every layer counts, and a result within 0 to 1."""
    torch.manual_seed(0)
    for parameter in network.parameters():
        parameter.normal_(0, parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.2)
    if isinstance(network, Span) and network.no_norm is None:
        for name, parameter in network.conv_1.named_parameters():
            if name in ("sk.weight", "conv.0.weight", "eval_conv.weight"):
                parameter /= 64
    last = [each for each in network.modules() if isinstance(each, nn.Conv2d | nn.ConvTranspose2d)]
    result = network.eval()(torch.rand(1, channels, 12, 12))
    last[-1].weight *= 0.15 / result.std()
    if last[-1].bias is not None and not isinstance(network, Compact):
        last[-1].bias.mul_(0.1).add_(0.5)
    return network


def noise(channels=3, height=12, width=20):
    return np.random.default_rng(0).random((1, channels, height, width), np.float32)


def assert_runs_as(path, expected, image, tolerance=2e-4):
    """`expected` is a result for the image, which must not be mostly clipped."""
    expected = np.asarray(expected).clip(0, 1)
    assert ((expected > 0) & (expected < 1)).mean() > 0.5
    assert (
        largest_difference(Upscaler(path, precision="fp32")(torch.tensor(image)), expected)
        < tolerance
    )


@torch.no_grad()
def assert_runs_as_module(path, network, channels=3, tolerance=2e-4):
    image = noise(channels)
    assert_runs_as(path, network(torch.tensor(image)), image, tolerance)
