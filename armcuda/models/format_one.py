"""Brings the graph of a format 1 file up to date. Its nodes were whole layers."""

from __future__ import annotations

from typing import Any

from armcuda.networks.builder import Builder, build_graph
from armcuda.networks.graph import Graph


def migrated_graph(old: dict[str, Any]) -> Graph:
    """A layer's fields were the arguments of `Builder.conv`, so it builds them again."""
    widths = old["widths"]

    def backbone(net: Builder, width: int, _scale: int) -> None:
        net.padding, net.mean, net.skip = old["padding"], old["mean"], old["skip"]
        values = {0: net.image}
        for value, layer in enumerate(old["layers"], 1):
            options = dict(layer)
            sources = [values[source] for source in options.pop("sources")]
            channels = options.pop("channels")[widths.index(width)]
            if options["residual"] is not None:
                options["residual"] = values[options["residual"]]
            values[value] = net.conv(sources, channels, **options)

    return build_graph(backbone, widths, old["scale"], old["backbone"])
