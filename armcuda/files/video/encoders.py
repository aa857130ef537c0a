"""What each encoder can hold, and its settings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import av

from armcuda.ffmpeg.formats import Sampling
from armcuda.files.settings import Settings
from armcuda.files.video import hdr
from armcuda.images.size import Size

DEFAULT_QUALITY = 90
LEVEL_5 = 4096 * 2304  # pixels; beyond this, H.264 has few hardware decoders
_LEVEL_6 = 8192 * 4352  # the largest picture that H.264, HEVC and VP9 define a level for
_CHROMAS = ("grey", "420", "422", "444", "rgb")
_ALIASES = {"avc": "h264", "x264": "h264", "h265": "hevc", "x265": "hevc", "svtav1": "av1"}


@dataclass(frozen=True)
class Encoder:
    name: str  # as the user knows it
    library_name: str  # as FFmpeg does
    containers: tuple[str, ...] = ("mp4", "mov", "mkv", "webm")
    sides: tuple[int, int] = (1, 2**16)
    pixels: int = 2**28 - 2**24  # what FFmpeg will allocate, with its padding
    crf: tuple[int, int] | None = None  # at quality 100, and at quality 0
    preset: str | None = None  # a fast one, as the slow take many times as long as upscaling

    @property
    def codec(self) -> Any:
        return av.Codec(self.library_name, "w")

    @property
    def standard(self) -> str:
        """Such as "h264", for x264 and NVENC alike."""
        return str(self.codec.canonical_name)

    @property
    def is_for_masters(self) -> bool:
        """Whether it is lossless or made for editing, and so not meant for players."""
        return bool(self.codec.intra_only or not self.codec.lossy)

    def obstacle(self, container: str, sampling: Sampling, size: Size, source: str) -> str | None:
        """What stands in the way, if anything. `source` is the input's codec."""
        if container not in self.containers:
            return f"{self.name} video"
        stored = Sampling.of(av.VideoFormat(self.pixel_format(sampling)))
        if sampling.alpha and not stored.alpha:
            return f"transparency as {self.name}"
        # FFmpeg reads ProRes 4444 as 12 bits, and writes it from 10.
        if sampling.depth > stored.depth and not self.standard == source == "prores":
            return f"{sampling.depth}-bit video as {self.name}"
        if min(size) < self.sides[0] or max(size) > self.sides[1] or size.area > self.pixels:
            return f"{size} pixels as {self.name}"
        return None

    def pixel_format(self, wanted: Sampling) -> str:
        """The one that loses least of `wanted`, and then wastes least."""
        if wanted.chroma in ("grey", "rgb") and not self.is_for_masters:
            wanted = wanted._replace(chroma="420")

        def distance(candidate: Any) -> tuple[object, ...]:
            has = Sampling.of(candidate)
            finer = _CHROMAS.index(has.chroma) - _CHROMAS.index(wanted.chroma)
            # x265's transparency plays almost nowhere.
            is_odd = candidate.has_palette or (has.alpha and self.standard == "hevc")
            losses = wanted.alpha > has.alpha, max(wanted.depth - has.depth, 0), max(-finer, 0)
            is_plain = candidate.name == has.plain_format
            return is_odd, *losses, has.alpha, finer, has.depth, not is_plain

        if self.library_name == "rawvideo":
            return wanted.plain_format
        # Formats without components stand for a graphics card's memory.
        in_memory = [each for each in self.codec.video_formats or () if each.components]
        return str(min(in_memory, key=distance).name) if in_memory else "yuv420p"

    def options(
        self, settings: Settings, stored: Sampling, size: Size, side_data: dict[str, bytes]
    ) -> dict[str, str]:
        name = self.library_name
        chosen = self._quality_options(settings) | self._preset_options(settings.preset)
        chosen |= {
            "libvpx-vp9": {"row-mt": "1"},
            "prores_ks": {"profile": "4444" if stored.chroma == "444" else "hq"},
            "ffv1": {"level": "3"},
            "dnxhd": {"profile": _dnxhr_profile(stored)},
            "mjpeg": {"strict": "unofficial"},  # or it refuses limited range
        }.get(name, {})
        parameters = hdr.parameters(name, side_data)
        if name in ("libx264", "libx264rgb"):
            parameters += ["cpu-independent=1"]  # with AVX-512, two runs would otherwise differ
        if name == "libx265":
            parameters += ["log-level=none", "info=0"]
            if size.width < 64:  # its lookahead would write beyond its buffers
                parameters += ["rc-lookahead=0", "bframes=0", "scenecut=0", "cutree=0"]
            parameters += [f"pools={settings.threads}"] if settings.threads else []
        if parameters:
            chosen[f"{name.removeprefix('lib').removesuffix('rgb')}-params"] = ":".join(parameters)
        return chosen

    def _quality_options(self, settings: Settings) -> dict[str, str]:
        """Each family of encoders has its own way to ask for a constant quality."""
        own, fixed = self._own_options(), {}
        scale = self.crf or ((60, 255) if self.standard == "av1" else (14, 51))
        if "crf" in own:
            keys = ["crf"]
            fixed = {"b": "1G"} if self.standard == "vp8" else {}  # VP8 has a ceiling, always
        elif "cq" in own:  # NVENC
            keys, fixed = ["cq"], {"rc": "vbr"}
            scale = (18, 63) if self.standard == "av1" else scale
        elif "qp_i" in own:  # AMF
            keys, fixed = [key for key in ("qp_i", "qp_p", "qp_b") if key in own], {"rc": "cqp"}
        elif self.library_name.endswith("_qsv"):
            keys, scale = ["global_quality"], (95, 1) if self.standard == "mjpeg" else (14, 51)
        elif "mpv_flags" in own:  # FFmpeg's own MPEG and JPEG encoders
            keys, scale = ["qmin", "qmax"], (1, 15)
        else:
            return {}
        (best, worst), quality = scale, settings.quality or DEFAULT_QUALITY
        crf = (
            round(worst + (best - worst) * quality / 100) if settings.crf is None else settings.crf
        )
        if self.crf and crf > worst:
            raise ValueError(f"crf must be 0 to {worst} for {self.name}, not {crf}")
        return fixed | dict.fromkeys(keys, str(crf))

    def _preset_options(self, asked: str | None) -> dict[str, str]:
        preset, own = asked or self.preset, self._own_options()
        if preset is None:
            return {}
        if "preset" in own:
            return {"preset": preset}
        if "deadline" not in own:
            raise ValueError(f"{self.name} has no presets")
        if preset.isdigit():  # libvpx has two settings of speed
            return {"deadline": "good", "cpu-used": preset}
        return {"deadline": preset} | ({"cpu-used": "7"} if preset == "realtime" else {})

    def _own_options(self) -> set[str]:
        context = av.CodecContext.create(self.library_name, "w")
        return {option.name for option in context.supported_options.private}


_MPEG, _WEB = ("mp4", "mov", "mkv"), ("webm", "mkv", "mp4")
USUAL = {
    encoder.name: encoder
    for encoder in (
        Encoder("h264", "libx264", _MPEG, (1, 16384), _LEVEL_6, (14, 51), "veryfast"),
        Encoder("hevc", "libx265", _MPEG, (16, 16384), crf=(16, 51), preset="superfast"),
        # Its memory grows to many gigabytes beyond that size.
        Encoder("vp9", "libvpx-vp9", _WEB, (1, 16384), _LEVEL_6, (16, 63), "realtime"),
        Encoder("av1", "libsvtav1", _WEB, (16, 8704), crf=(18, 63), preset="10"),
        Encoder("prores", "prores_ks", ("mov", "mkv"), (1, 16384)),
        Encoder("ffv1", "ffv1", ("mkv",)),
    )
}
RAW = Encoder("raw", "rawvideo", ("y4m", "mkv"))


def named(name: str) -> Encoder:
    """One of the usual codecs, or any video encoder by FFmpeg's name for it."""
    bare = name.lower().replace(".", "").removeprefix("libvpx-").removeprefix("lib")
    for encoder in USUAL.values():
        if _ALIASES.get(bare, bare) == encoder.name or name.lower() == encoder.library_name:
            return encoder
    try:
        codec = av.Codec(name.lower(), "w")
    except ValueError:
        codec = None
    if codec is None or codec.type != "video" or codec.name in ("wrapped_avframe", "vnull"):
        raise ValueError(
            f"codec must be one of {', '.join(USUAL)}, or a video encoder that PyAV has, "
            f"such as h264_nvenc, not {name!r}"
        )
    return Encoder(name.lower(), codec.name)


def _dnxhr_profile(stored: Sampling) -> str:
    if stored.chroma in ("444", "rgb"):
        return "dnxhr_444"
    return "dnxhr_hqx" if stored.depth > 8 else "dnxhr_hq"
