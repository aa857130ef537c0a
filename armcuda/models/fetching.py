"""The models that are fetched by name from their makers, once."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

RELEASES = "https://github.com/xinntao/Real-ESRGAN/releases/download"


class Release(NamedTuple):
    path: str
    sha256: str


FETCHED = {
    "realesr-general": Release(
        "v0.2.5.0/realesr-general-x4v3.pth",
        "8dc7edb9ac80ccdc30c3a5dca6616509367f05fbc184ad95b731f05bece96292",
    ),
    "realesr-anime": Release(
        "v0.2.5.0/realesr-animevideov3.pth",
        "b8a8376811077954d82ca3fcf476f1ac3da3e8a68a4f4d71363008000a18b75d",
    ),
    "realesrgan-x4plus": Release(
        "v0.1.0/RealESRGAN_x4plus.pth",
        "4fa0d38905f75ac06eb49a7951b426670021be3018265fd191d2125df9d682f1",
    ),
}


def fetch(name: str) -> Path:
    """The file in the cache. Its hash is checked on every call, and a wrong file is replaced."""
    import pooch  # slow to import

    release = FETCHED[name]
    address = f"{(os.environ.get('ARMCUDA_MIRROR') or RELEASES).rstrip('/')}/{release.path}"
    folder = Path(os.environ.get("ARMCUDA_CACHE") or pooch.os_cache("armcuda")).expanduser()
    file = folder / release.path.rpartition("/")[2]
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16)
    try:
        pooch.retrieve(address, f"sha256:{release.sha256}", file.name, folder, None, downloader)
    except OSError as error:  # as all of requests' are
        raise OSError(
            f"could not fetch {name} ({type(error).__name__}): download {address} yourself, and "
            f"save it as {file}"
        ) from error
    except ValueError as error:
        raise ValueError(
            f"what {address} gave is not {name}, whose SHA-256 is {release.sha256}: try again, or "
            f"save the right file as {file}"
        ) from error
    return file
