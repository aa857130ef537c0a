"""Random valid graphs, which between them use every feature that a backbone may."""

import numpy as np

from armcuda.networks.builder import build_graph


def random_graph(seed):
    """Whole layers, with every option of `Builder.conv`."""
    scale = int(np.random.default_rng(seed).choice([2, 3, 4]))

    def backbone(net, width, scale):
        rng = np.random.default_rng([seed, 1])

        def pick(*options):
            return options[rng.integers(len(options))]

        def body(x, channels):
            made = {x: channels}
            for _ in range(pick(0, 1, 2, 3)):
                sources = [x, pick(*made)] if pick(True, False) else [x]
                residual = pick(None, None, *made)
                channels = pick(2, 6, width, 2 * width) if residual is None else made[residual]
                # Only the image has an odd number of channels.
                groups = (
                    1 if net.image in (*sources, residual) or 3 in made.values() else pick(1, 2)
                )
                activation = pick("none", "relu", "leaky", "prelu", "tanh")
                bias = pick(True, True, False)
                x = net.conv(
                    sources,
                    channels,
                    pick(1, 3, 3, 5, 7),
                    activation,
                    groups=groups,
                    residual=residual,
                    bias=bias,
                    zero_mean=pick(False, False, True),
                    centred=pick(True, False) and bias and activation != "none",
                )
                made[x] = channels
            return x

        def enlarge(x, channels, factor, activation):
            transposed = factor > 1 and pick(False, False, True)
            kernel = pick(5, 7, 9) if transposed else pick(1, 3, 3, 5)
            return net.conv(x, channels, kernel, activation, upscale=factor, transposed=transposed)

        net.padding, net.skip = pick("zeros", "edge"), pick("none", "bilinear", "bicubic")
        net.mean = pick((0.0, 0.0, 0.0), (0.4, 0.5, 0.3))
        x = body(net.image, 3)
        early = pick(1, scale, 2 if scale == 4 else 1)
        if early > 1:
            x = body(enlarge(x, width, early, pick("none", "leaky")), width)
        enlarge(x, 3, scale // early, "none")

    return build_graph(backbone, (4, 18), scale, "random")


def random_operations(seed):
    """Plain operations in any order, whether or not they can be fused."""
    choices = np.random.default_rng(seed)
    scale = int(choices.choice([1, 2, 2, 3, 4, 4, 5, 8]))
    fold = int(choices.choice([1, 1, 1, 2, 4] if scale <= 2 else [1]))

    def backbone(net, width, scale):
        rng = np.random.default_rng([seed, 2])

        def pick(*options):
            return options[rng.integers(len(options))]

        def padded(x):
            mode = pick(None, None, None, "zeros", "edge", "reflect")
            return net.pad(x, mode) if mode else x

        def conv(x, channels, **options):
            return net.conv(padded(x), channels, pick(1, 3, 3, 3, 5), **options)

        def constants(channels, low, high):
            each = rng.uniform(low, high, 6)
            return each if channels == "six" and pick(True, False) else each[0]

        def gated(x, y, channels):
            made = conv(y, channels)
            return (made + x) * (net.sigmoid(made) - 0.5)

        def body(x, kind):
            channels, earlier = 6 if kind == "six" else width, [x]
            steps = [
                lambda x, y: conv(x, channels),
                lambda x, y: conv(net.concat([padded(x), padded(y)]), channels),
                lambda x, y: conv(x, channels, groups=2),
                lambda x, y: net.activate(x, pick("relu", "leaky", "tanh", "sigmoid", "silu")),
                lambda x, y: net.prelu(x),
                lambda x, y: net.clip(x, -0.2, 0.6),
                lambda x, y: x * constants(kind, -1.5, 1.5),
                lambda x, y: x + constants(kind, -0.5, 0.5),
                lambda x, y: x + y,
                lambda x, y: x * 0.2 - y,
                lambda x, y: (conv(x, channels) * 0.2 + x) * 0.2 + y,
                lambda x, y: conv(x, channels) + conv(y, channels),
                lambda x, y: x * net.sigmoid(y),
                lambda x, y: x * net.sigmoid(x),
                lambda x, y: net.activate(x, "tanh") * y,
                lambda x, y: gated(x, y, channels),
            ]
            for _ in range(pick(0, 1, 2, 4, 6)):
                earlier.append(pick(*steps)(earlier[-1], pick(*earlier)))
            return earlier[-1]

        def enlarge(x, channels, factor):
            mode = pick("shuffle", "shuffle", "nearest", "nearest", "bilinear", "bicubic")
            if mode == "shuffle":
                return conv(x, channels, upscale=factor)
            if pick(True, False):
                return conv(net.resize(x, factor, mode), channels)
            return net.resize(conv(x, channels), factor, mode)

        net.channels = pick(3, 3, 1)
        x = net.unshuffle(net.image, fold)
        x = pick(lambda: x, lambda: (x - 0.45) * 2.0, lambda: x * 2 - 1)()
        kind = pick("six", "wide")
        channels = 6 if kind == "six" else width
        x = body(conv(x, channels), kind)
        whole = scale * fold
        early = pick(1, whole if whole <= 4 else 1, 2 if whole % 2 == 0 else 1)
        if early > 1:
            x = body(enlarge(x, channels, early), kind)
        x = enlarge(x, net.channels, whole // early)
        pick(
            lambda: x,
            lambda: net.clip(x),
            lambda: net.sigmoid(x),
            lambda: x * 0.5 + net.resize(net.image, scale, pick("nearest", "bilinear", "bicubic")),
            lambda: net.clip(net.resize(net.image, scale) + x),
            lambda: x + net.resize(net.image, scale) * 0.3,
        )()

    return build_graph(backbone, (4, 26), scale, "random")


def dense_graph(channels, padding="zeros", enlarged=False):
    """A block like ESRGAN's, at x2. `channels` has its width, then each layer's growth."""

    def backbone(net, width, scale):
        net.padding = padding
        made = [net.conv(net.image, width, name="first", upscale=scale if enlarged else 1)]
        for index, count in enumerate(channels[1:]):
            made.append(net.conv(made, count, 3, "leaky", name=f"grown{index}"))
        fused = net.conv(made, width, name="fused") * 0.5 + made[0]
        net.conv(fused, 3, name="last", upscale=1 if enlarged else scale)

    return build_graph(backbone, channels[:1], 2, "dense")
