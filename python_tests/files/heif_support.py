"""Making HEIC and AVIF files that the picture libraries here cannot write."""

import io
import struct

import av
import numpy as np

from armcuda.ffmpeg.scheduling import keeping_priority


def box(kind, *content):
    return struct.pack(">I4s", 8 + sum(map(len, content)), kind) + b"".join(content)


def coded_picture(pixels, codec, bits=8, transfer=13, grey=False):
    """The decoder's configuration box and one frame, with the code points in its own header."""
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
    file, pixel_format = io.BytesIO(), "yuv420p" if bits == 8 else "yuv420p10le"
    pixel_format = pixel_format.replace("yuv420p", "gray") if grey else pixel_format
    with keeping_priority(), av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(codec, 1, {"crf": "10", "x265-params": "log-level=none"})
        coder = stream.codec_context
        coder.width, coder.height, coder.pix_fmt = frame.width, frame.height, pixel_format
        coder.color_primaries, coder.color_trc = 1 if transfer == 13 else 9, transfer
        coder.colorspace, coder.color_range = 6, 1
        container.mux(
            [
                *stream.encode(frame.reformat(format=pixel_format, dst_color_range=1)),
                *stream.encode(),
            ]
        )
    with av.open(io.BytesIO(file.getvalue())) as container:
        kind = b"hvcC" if codec == "libx265" else b"av1C"
        configuration = box(kind, container.streams[0].codec_context.extradata)
        return configuration, bytes(next(container.demux()))


def save_heif(path, pixels, bits=8, transfer=13, properties=(), exif=None, grey=False):
    """HEIC or AVIF, by the suffix. It has no box of code points unless `properties` has one."""
    heic = path.suffix.lower() != ".avif"
    configuration, data = coded_picture(
        pixels, "libx265" if heic else "libsvtav1", bits, transfer, grey
    )
    size = box(b"ispe", struct.pack(">3I", 0, *pixels.shape[1::-1]))
    properties = [configuration, size, *properties]
    items = [
        (b"hvc1" if heic else b"av01", data),
        *[(b"Exif", b"\0\0\0\6" + (exif or b""))] * bool(exif),
    ]

    def header(start):
        places = entries = b""
        for number, (kind, content) in enumerate(items, 1):
            places += struct.pack(">3H2I", number, 0, 1, start, len(content))
            entries += box(b"infe", struct.pack(">B3x2H4sx", 2, number, 0, kind))
            start += len(content)
        uses = bytes(
            [len(properties), *(0x81 + n if n != 1 else 2 for n in range(len(properties)))]
        )
        brand = b"heic" if heic else b"avif"
        return box(b"ftyp", brand, bytes(4), b"mif1", brand) + box(
            b"meta",
            bytes(4),
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", struct.pack(">IH", 0, 1)),
            box(b"iloc", struct.pack(">I2BH", 0, 0x44, 0, len(items)), places),
            box(b"iinf", struct.pack(">IH", 0, len(items)), entries),
            box(b"iref", bytes(4), box(b"cdsc", struct.pack(">3H", 2, 1, 1))) if exif else b"",
            box(
                b"iprp", box(b"ipco", *properties), box(b"ipma", struct.pack(">2IH", 0, 1, 1), uses)
            ),
        )

    path.write_bytes(header(len(header(0)) + 8) + box(b"mdat", *(content for _, content in items)))
    return path
