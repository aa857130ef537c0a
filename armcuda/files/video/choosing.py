"""Chooses how a result is encoded, or refuses before any work with a format that would do."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

from armcuda.ffmpeg.formats import BT470BG, BT709, SMPTE170M, guessed_matrix
from armcuda.files import formats
from armcuda.files.settings import Settings
from armcuda.files.video import encoders, hdr, tracks
from armcuda.files.video.encoders import Encoder
from armcuda.files.video.encoding import Encoding
from armcuda.files.video.frames import Frames
from armcuda.files.video.source import Source
from armcuda.images.size import Size

_DEFAULT_CODECS = {
    "mp4": ["h264", "hevc"],
    "mov": ["h264", "hevc", "prores"],
    "mkv": ["h264", "hevc", "ffv1"],
    "webm": ["vp9", "av1"],
}


class EncodingChooser:
    def __init__(
        self, source: Source, frames: Frames, size: Size, settings: Settings, streamed: bool
    ) -> None:
        """`size` is the result's. `streamed` says that it goes to a pipe or an open file."""
        self._streamed = streamed
        self._source, self._frames, self._size, self._settings = source, frames, size, settings
        self._asked = encoders.named(settings.codec) if settings.codec else None
        self.notes: list[str] = []

    def choose(self, container: str, copied: list[tracks.Track]) -> Encoding:
        encoder = self._fit(container, copied, self._asked)
        if isinstance(encoder, str):
            raise formats.refusal(container, encoder, self._alternatives(container, copied))
        return self._encoding(container, encoder)

    def _fit(
        self, container: str, copied: list[tracks.Track], asked: Encoder | None
    ) -> Encoder | str:
        """The encoder to use in this container, or else what the container cannot hold."""
        if container not in formats.VIDEO_SUFFIXES:
            return "a video"
        if found := next(filter(None, (track.obstacle(container) for track in copied)), None):
            return found
        sampling, obstacles = self._frames.format.sampling, []
        if container == "y4m" and sampling.alpha:
            return "transparency"
        for encoder in [asked] if asked else self._candidates(container):
            found = encoder.obstacle(container, sampling, self._size, self._source.codec)
            if found is None:
                return encoder
            obstacles.append(found)
        return obstacles[0]

    def _candidates(self, container: str) -> list[Encoder]:
        """In order of preference."""
        if container == "y4m" or self._streamed:
            return [encoders.RAW]
        names, codec = _DEFAULT_CODECS[container], self._source.codec
        is_demanding = self._frames.format.sampling.depth > 8 or self._size.area > encoders.LEVEL_5
        if codec in ("prores", "ffv1") and container in encoders.USUAL[codec].containers:
            names = [codec, *names]  # a master stays a master
        elif "hevc" in names and is_demanding:
            names = ["hevc", *names]
        return [encoders.USUAL[name] for name in names]

    def _alternatives(self, wanted: str, copied: list[tracks.Track]) -> list[str]:
        def fits(container: str, copied: list[tracks.Track]) -> bool:
            return isinstance(self._fit(container, copied, self._asked), Encoder)

        possible = ["mkv"] if self._streamed else list(tracks.MUXERS)
        found = [container for container in possible if fits(container, copied)]
        if not found and self._asked:
            found = [
                f"{container} --codec {encoder.name}"
                for container in sorted(possible, key=lambda name: name != wanted)
                if isinstance(encoder := self._fit(container, copied, None), Encoder)
            ][:1]
        return found + [f"{wanted} --drop-tracks"] * fits(wanted, [])

    def _encoding(self, container: str, encoder: Encoder) -> Encoding:
        frames, side_data = self._frames, self._source.side_data
        size, aspect = self._shape(container, encoder)
        sampling, padded = frames.format.sampling, size
        is_odd = size[0] % 2 or size[1] % 2
        if not self._asked and not encoder.is_for_masters:  # it must play on ordinary devices
            sampling = sampling._replace(chroma="420")
            padded = Size(*(side + side % 2 for side in size))
        elif is_odd and encoder.standard in ("h264", "hevc"):
            if sampling.chroma != "444":
                self.notes.append(
                    "its odd size needs 4:4:4, which some players lack: --size avoids that"
                )
            sampling = sampling._replace(chroma="444")
        elif encoder.standard == "rawvideo" and sampling.chroma == "rgb" and container != "mkv":
            sampling = sampling._replace(chroma="444")
        if (limit := self._settings.max_pixels) and padded.area > limit:
            raise ValueError(f"its result would be {padded}, more than max_pixels ({limit:,})")
        stored = frames.format.stored_as(encoder.pixel_format(sampling))
        stored = replace(stored, size=size, aspect=aspect)
        if encoder.standard == "dnxhd" and stored.matrix in (BT470BG, SMPTE170M):
            stored = replace(stored, matrix=BT709)  # it cannot state BT.601
        if stored.sampling.depth < sampling.depth:
            self.notes.append(f"FFmpeg writes {encoder.name} from {stored.sampling.depth} bits")
        if "MASTERING_DISPLAY_METADATA" in side_data and not hdr.parameters(
            encoder.library_name, side_data
        ):
            self.notes.append(f"its HDR10 mastering data is not carried over into {encoder.name}")
        is_misread = stored.matrix in (BT470BG, SMPTE170M) and guessed_matrix(size) == BT709
        if container == "y4m" and is_misread and self._source.codec != "rawvideo":
            self.notes.append("its matrix is BT.601, which Y4M cannot state: tell the encoder")
        options = encoder.options(self._settings, stored.sampling, padded, side_data)
        threads = self._settings.threads
        return Encoding(
            container, encoder, options, stored, padded, frames.rate, frames.time_base, threads
        )

    def _shape(self, container: str, encoder: Encoder) -> tuple[Size, Fraction]:
        """The size to store, and its pixels' aspect."""
        size = self._size
        aspect = Fraction(1) if self._settings.size else self._frames.format.aspect
        # Through PyAV, Matroska can state a pixel's shape only inside these codecs' own streams.
        if aspect == 1 or container not in ("mkv", "webm") or encoder.standard in ("h264", "hevc"):
            return size, aspect
        self.notes.append(
            f"its pixels are made square, as {encoder.name} in {container} loses their shape"
        )
        across, down = max(aspect, Fraction(1)), max(1 / aspect, Fraction(1))
        return Size(2 * round(size[0] * across / 2), 2 * round(size[1] * down / 2)), Fraction(1)
