"""What a page's colour, alpha and metadata become in the result's format."""

from __future__ import annotations

from dataclasses import replace

from armcuda.files.pictures import exif, png, profiles, xmp
from armcuda.files.pictures.capabilities import CAPABILITIES, OPAQUE
from armcuda.files.pictures.picture import CMYK, Metadata, Page, Raster, Resolution
from armcuda.files.settings import Settings
from armcuda.images.size import Size

_METADATA_NAMES = {
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "comments": "comments",
    "text": "PNG text",
    "calibration": "OME or ImageJ description",
}


class Conversion:
    """`measures` says that the resolution is a specimen's, and not a print's."""

    def __init__(
        self, page: Page, size: Size, found: str, wanted: str, settings: Settings, measures: bool
    ) -> None:
        can, metadata = CAPABILITIES[wanted], page.metadata
        self._page, self._profile = page, profiles.profile_of(page)
        # Where it can, a result repeats what its source said, in place of a profile made from it.
        repeats = metadata.is_hdr or (wanted == "png" and (found == "png" or bool(metadata.cicp)))
        loses_profile = bool(self._profile) and page.colours not in can.profiles and not repeats
        self._to_srgb = loses_profile or (page.colours == CMYK and not can.cmyk)
        if self._to_srgb or not repeats:
            metadata = replace(metadata, icc=None if self._to_srgb else self._profile, cicp=None)
        metadata = _corrected(metadata, page, size, _resolution(page, size, settings, measures))
        if settings.strip:
            metadata = _stripped(metadata, settings.dpi is not None)
        self.result = replace(
            page,
            size=size,
            colours=3 if self._to_srgb else page.colours,
            alpha=page.alpha and can.transparency != OPAQUE,
            metadata=metadata,
            orientation=1,
        )
        self.notes = _lost(metadata, wanted)
        if settings.dpi is not None and wanted == "gif":
            self.notes.append("GIF has no place for a resolution")

    def __call__(self, frame: Raster) -> Raster:
        """The decoded frame as the networks get it."""
        if self._page.alpha and not self.result.alpha:
            frame = frame[:, :, :-1]
        if self._to_srgb:
            frame = profiles.to_srgb(frame, self._page, self._profile)
        return self._page.upright(frame)


def _resolution(page: Page, size: Size, settings: Settings, measures: bool) -> Resolution | None:
    stated, aspect = page.upright_resolution, 1 if settings.size else page.aspect
    if settings.dpi is not None:
        return Resolution(settings.dpi, settings.dpi * aspect)
    if stated and measures:
        across = stated.across * size.width / page.upright_size.width
        return stated._replace(
            across=across, down=stated.down * size.height / page.upright_size.height
        )
    return stated._replace(down=stated.across) if stated and aspect != stated.aspect else stated


def _lost(metadata: Metadata, wanted: str) -> list[str]:
    present = {name for name in _METADATA_NAMES if getattr(metadata, name, None)}
    if any(kind in png.TEXT_CHUNKS for kind, _ in metadata.png_chunks):
        present.add("text")
    lost = present.difference(CAPABILITIES[wanted].metadata)
    names = ", ".join(shown for name, shown in _METADATA_NAMES.items() if name in lost)
    return [f"{wanted.upper()} has no room for its {names}"] if lost else []


def _stripped(metadata: Metadata, with_resolution: bool) -> Metadata:
    """Only what a viewer needs for the colour, and for the shape of oblong pixels."""
    stated = metadata.resolution
    if stated and not with_resolution:
        stated = Resolution(1, float(stated.aspect), False) if stated.aspect != 1 else None
    chunks = tuple(chunk for chunk in metadata.png_chunks if chunk[0] in png.COLOUR_CHUNKS)
    return Metadata(metadata.icc, metadata.cicp, resolution=stated, png_chunks=chunks)


def _corrected(metadata: Metadata, page: Page, size: Size, stated: Resolution | None) -> Metadata:
    """With the result's size and resolution, and without claims that no longer hold."""
    changed = stated if stated != metadata.resolution else None
    # A HEIC or AVIF comes out of its decoder already turned.
    turned = page.orientation != 1 or exif.orientation(exif.parse(metadata.exif)) != 1
    resources, ome = metadata.photoshop, metadata.calibration
    return replace(
        metadata,
        exif=metadata.exif and exif.for_result(metadata.exif, size, turned, changed),
        xmp=metadata.xmp and xmp.for_result(metadata.xmp, size, turned, changed),
        photoshop=resources and xmp.photoshop_for_result(resources, turned, changed),
        calibration=ome and xmp.ome_for_result(ome, page.size, size),
        resolution=stated,
    )
