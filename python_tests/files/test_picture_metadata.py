import hashlib
import re
import struct

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from file_support import add_png_chunks, as_viewed, difference_in_view, save_picture, smooth_picture
from heif_support import save_heif
from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin
from support import shared

from armcuda import upscale_file

TAG = ExifTags.Base
WITH_EXIF = ["jpg", "png", "webp", "tif", "avif"]
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description exif:PixelXDimension="36" '
    'tiff:Orientation="6" dc:title="雪 36"><exif:PixelYDimension>24</exif:PixelYDimension>'
    "</rdf:Description></x:xmpmeta>"
)


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({TAG.Make: "Acme", TAG.Orientation: orientation, TAG.ResolutionUnit: 2})
    exif.update({TAG.XResolution: 300, TAG.YResolution: 300})
    exif[ExifTags.IFD.Exif] = {
        TAG.ExifImageWidth: 36,
        TAG.ExifImageHeight: 24,
        TAG.DateTimeOriginal: "2020:01:02 03:04:05",
    }
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (51.0, 30.0, 7.5)}
    return exif.tobytes()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", WITH_EXIF)
def test_every_exif_turn_holds(suffix, orientation, tmp_path):
    source = save_picture(tmp_path / f"in.{suffix}", exif=camera_exif(orientation))
    result = upscale_file(source, scale=2, branch=0)
    assert Image.open(result).size == ((48, 72) if orientation > 4 else (72, 48))
    assert Image.open(result).getexif().get(TAG.Orientation, 1) == 1
    reference = save_picture(tmp_path / "reference.png", exif=camera_exif(orientation))
    assert difference_in_view(reference, result) < 4


@pytest.mark.parametrize("written", WITH_EXIF)
@pytest.mark.parametrize("read", ["jpg", "webp", "tif"])
def test_exif_and_xmp_are_kept_with_true_sizes(read, written, tmp_path):
    source = save_picture(tmp_path / "in.jpg", exif=camera_exif(6), xmp=XMP.encode())
    if read != "jpg":
        source = upscale_file(source, tmp_path / f"in.{read}", size="24x36")
    image = Image.open(upscale_file(source, tmp_path / f"out.{written}"))
    exif = image.getexif()
    camera = exif.get_ifd(ExifTags.IFD.Exif)
    assert (exif[TAG.Make], exif[TAG.XResolution]) == ("Acme", 300)
    assert (camera[TAG.ExifImageWidth], camera[TAG.ExifImageHeight]) == image.size == (96, 144)
    assert camera[TAG.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert exif.get_ifd(ExifTags.IFD.GPSInfo)[2] == (51, 30, 7.5)
    true = XMP.replace('="36"', '="96"').replace(">24<", ">144<").replace('"6"', '"1"')
    assert image.info["xmp"].decode() == true


def test_a_16_bit_tiff_keeps_both_its_profile_and_its_exif(tmp_path):
    from test_picture_colour import built_in_profile

    source = tmp_path / "in.png"
    cv2.imwrite(source, smooth_picture() * np.uint16(257))
    add_png_chunks(source, (b"eXIf", camera_exif()[6:]), (b"cICP", bytes([12, 13, 0, 1])))
    tifffile.imwrite(
        tmp_path / "own.tif", cv2.imread(source, -1), iccprofile=built_in_profile("p3")
    )
    with tifffile.TiffFile(
        upscale_file(upscale_file(source, format="tif"), tmp_path / "2.tif")
    ) as file:
        page = file.pages[0]
        assert page.dtype == np.uint16 and page.iccprofile[36:40] == b"acsp"
        assert page.tags["ExifTag"].value["PixelXDimension"] == 36 * 16
    with tifffile.TiffFile(upscale_file(tmp_path / "own.tif")) as file:
        assert file.pages[0].iccprofile == built_in_profile("p3")


def test_a_maker_note_stays_where_its_offsets_point(tmp_path):
    source = shared("images", "formats", "jpeg", "flower.jpg")
    before = Image.open(source).info["exif"]
    after = Image.open(upscale_file(source, tmp_path / "out.jpg", branch=0)).info["exif"]
    assert len(after) == len(before)
    assert 0 < sum(a != b for a, b in zip(before, after, strict=True)) <= 10


@pytest.mark.parametrize("suffix", WITH_EXIF)
def test_exif_that_cannot_be_read_does_not_spoil_the_picture(suffix, tmp_path):
    source = add_png_chunks(save_picture(tmp_path / "in.png"), (b"eXIf", b"MM\0*\xff\xff\xff"))
    assert cv2.imread(upscale_file(source, format=suffix)).shape == (96, 144, 3)


def test_comments_and_iptc_are_kept(tmp_path):
    record = b"\x1c\x02\x78\0\x05hello"
    resources = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(record)) + record
    segment = b"\xff\xed" + struct.pack(">H", len(resources) + 2) + resources
    source = save_picture(tmp_path / "in.jpg", comment="naïve".encode(), extra=segment)
    image = Image.open(upscale_file(source))
    assert image.info["comment"].decode() == "naïve"
    assert IptcImagePlugin.getiptcinfo(image) == {(2, 120): b"hello"}
    with pytest.warns(UserWarning, match="TIFF has no room for its comments"):
        image = Image.open(upscale_file(source, format="tiff"))
    assert IptcImagePlugin.getiptcinfo(image) == {(2, 120): b"hello"}
    for name, key in (("png", "Comment"), ("gif", "comment")):
        with pytest.warns(UserWarning, match="no room for its IPTC"):
            comment = Image.open(upscale_file(source, format=name)).info[key]
        assert comment in ("naïve", "naïve".encode())


def test_png_text_is_kept_in_any_script(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("parameters", "a café, steps: 20")
    text.add_itxt("Title", "雪", zip=True)
    result = upscale_file(save_picture(tmp_path / "in.png", pnginfo=text))
    assert Image.open(result).text == {"parameters": "a café, steps: 20", "Title": "雪"}


@pytest.mark.parametrize("asked", [None, 600])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
def test_resolution_is_kept_unless_one_is_asked_for(suffix, asked, tmp_path):
    result = upscale_file(save_picture(tmp_path / f"in.{suffix}", dpi=(150, 150)), dpi=asked)
    assert Image.open(result).info["dpi"] == pytest.approx((asked or 150,) * 2, abs=0.1)


@pytest.mark.parametrize("exif", [b"", camera_exif()])
@pytest.mark.parametrize("suffix", ["webp", "avif"])
def test_dpi_goes_into_exif_where_a_format_has_no_other_place(suffix, exif, tmp_path):
    result = upscale_file(save_picture(tmp_path / "in.jpg", exif=exif), format=suffix, dpi=254.5)
    assert Image.open(result).getexif()[TAG.YResolution] == 254.5


def test_no_resolution_is_invented(tmp_path):
    assert Image.open(upscale_file(save_picture(tmp_path / "in.png"))).info == {}


def test_oblong_pixels_keep_their_shape_until_a_size_makes_them_square(tmp_path):
    source = save_picture(tmp_path / "fax.tif", dpi=(200, 100))
    assert Image.open(upscale_file(source)).info["dpi"] == (200, 100)
    fitted = Image.open(upscale_file(source, size=(120, 120)))
    assert (fitted.size, fitted.info["dpi"]) == ((90, 120), (200, 200))


def test_a_camera_s_mpo_is_one_picture(tmp_path):
    second = Image.new("RGB", (36, 24), "red")
    source = save_picture(tmp_path / "in.jpg", format="MPO", save_all=True, append_images=[second])
    assert Image.open(source).n_frames == 2
    result = Image.open(upscale_file(source, branch=0))
    assert result.format == "JPEG"
    assert difference_in_view(as_viewed(Image.open(source)), result) < 2


RDF = '<x:xmpmeta><rdf:Description dc:title="mine"{}</rdf:Description></x:xmpmeta>'


@pytest.mark.parametrize(
    "claim",
    [
        ' GCamera:MotionPhoto="1" GCamera:MicroVideoOffset="74963">',
        "><Camera:MotionPhoto>1</Camera:MotionPhoto>",
        " xmlns:gm='http://ns.adobe.com/hdr-gain-map/1.0/' gm:Version='1.0'"
        ' xmlns:Box="http://ns.google.com/photos/1.0/container/">'
        '<Box:Directory><rdf:li><Box:Item Semantic="GainMap"/></rdf:li></Box:Directory>',
    ],
)
def test_xmp_points_at_nothing_that_was_left_behind(claim, tmp_path):
    source = save_picture(tmp_path / "in.jpg", xmp=RDF.format(claim).encode())
    with pytest.warns(UserWarning, match="gain map or motion clip"):
        assert Image.open(upscale_file(source)).info["xmp"].decode() == RDF.format(">")


@pytest.mark.parametrize(
    "mark", [b"<HDRGainMap:HDRGainMapVersion>", b"urn:iso:std:iso:ts:21496:-1"]
)
def test_a_gain_map_named_only_in_the_second_picture_gets_its_note(mark, tmp_path):
    source, gain_map = save_picture(tmp_path / "in.jpg"), save_picture(tmp_path / "2.jpg", xmp=mark)
    source.write_bytes(source.read_bytes() + gain_map.read_bytes())
    with pytest.warns(UserWarning, match="gain map"):
        upscale_file(source)


@pytest.mark.parametrize("suffix", WITH_EXIF)
@pytest.mark.filterwarnings("ignore:.*has no room")
def test_a_thumbnail_that_would_lie_on_its_side_is_gone_bytes_and_all(suffix, tmp_path):
    thumbnail = save_picture(tmp_path / "small.jpg", size=(9, 6)).read_bytes()
    main = struct.pack("<HHHIII", 1, TAG.Orientation, 3, 1, 6, 26)
    second = struct.pack("<H" + "HHII" * 2 + "I", 2, 513, 4, 1, 56, 514, 4, 1, len(thumbnail), 0)
    resources = b"Photoshop 3.0\x008BIM\x04\x0c\0\0" + len(thumbnail).to_bytes(4) + thumbnail
    source = save_picture(
        tmp_path / "in.jpg",
        exif=b"Exif\0\0II*\0\x08\0\0\0" + main + second + thumbnail,
        extra=b"\xff\xed" + (len(resources) + 2).to_bytes(2) + resources,
    )
    assert source.read_bytes().count(thumbnail[-30:]) == 2
    result = upscale_file(source, format=suffix)
    assert thumbnail[-30:] not in result.read_bytes()
    assert not Image.open(result).getexif().get_ifd(ExifTags.IFD.IFD1)


def test_a_microscope_s_measurements_stay_true(tmp_path):
    stack = np.zeros((2, 8, 12), np.uint16)
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3}
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata=sizes)
    with tifffile.TiffFile(upscale_file(tmp_path / "a.ome.tif")) as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert file.series[0].shape == (2, 32, 48)
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.125, 0.0625, 3]
    options = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um", "axes": "ZYX"}}
    tifffile.imwrite(tmp_path / "b.tif", stack, **options)
    with tifffile.TiffFile(upscale_file(tmp_path / "b.tif")) as file:
        assert (file.imagej_metadata["unit"], file.pages[0].resolution) == ("um", (8, 8))
    tifffile.imwrite(tmp_path / "c.ome.tif", stack[0])
    with pytest.warns(UserWarning, match="no room for its OME"):
        upscale_file(tmp_path / "c.ome.tif", format="png")


def test_text_in_any_script_survives_the_way_through_a_tiff(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", smooth_picture(), extratags=[(315, 2, 0, "Zoë 雪".encode())]
    )
    result = upscale_file(upscale_file(tmp_path / "a.tif", format="png"), format="tiff")
    with tifffile.TiffFile(result) as tiff:
        assert tiff.pages[0].tags["Artist"].value == "Zoë 雪"


@pytest.mark.parametrize("where", ["tag", "thumbnail"])
def test_of_exif_too_large_for_jpeg_only_the_largest_parts_go(where, tmp_path):
    exif = Image.Exif()
    exif.load(camera_exif())
    if where == "tag":
        exif.get_ifd(ExifTags.IFD.Exif).update(
            {TAG.MakerNote: bytes(70_000), TAG.UserComment: b"x" * 9000}
        )
    block = exif.tobytes()[6:] + bytes(70_000 * (where == "thumbnail"))
    source = add_png_chunks(save_picture(tmp_path / "in.png"), (b"eXIf", block))
    with pytest.warns(UserWarning, match="largest parts of its EXIF"):
        kept = Image.open(upscale_file(source, format="jpeg")).getexif()
    camera = kept.get_ifd(ExifTags.IFD.Exif)
    assert (kept[TAG.Make], camera[TAG.DateTimeOriginal]) == ("Acme", "2020:01:02 03:04:05")
    assert kept.get_ifd(ExifTags.IFD.GPSInfo)[2] == (51, 30, 7.5)
    assert (TAG.UserComment in camera, camera[TAG.ExifImageWidth]) == (where == "tag", 144)


def test_xmp_too_large_for_one_segment_becomes_extended_xmp(tmp_path):
    packet = RDF.format(">" + "0123456789" * 14_000).encode()
    result = Image.open(upscale_file(save_picture(tmp_path / "a.webp", xmp=packet), format="jpeg"))
    name = hashlib.md5(packet).hexdigest().upper().encode()
    parts = [data[35:] for _, data in result.applist if b"/xmp/extension/" in data[:35]]
    assert b'HasExtendedXMP="%s"' % name in result.info["xmp"]
    assert [struct.unpack_from(">32sI", part) for part in parts] == [(name, len(packet))] * 3
    assert b"".join(part[40:] for part in parts) == packet


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("written", [*WITH_EXIF, "gif", "bmp"])
@pytest.mark.parametrize("read", ["jpg", "png"])
def test_strip_keeps_only_the_look(read, written, tmp_path):
    text, profile = PngImagePlugin.PngInfo(), bytes(pyvips.Operation.call("profile_load", "p3"))
    text.add_text("Author", "Acme")
    text.add(b"prIv", b"Acme")
    source = save_picture(
        tmp_path / f"in.{read}",
        **{"exif": camera_exif(6), "xmp": XMP.encode(), "comment": "Acme", "pnginfo": text},
        icc_profile=profile,
    )
    result = upscale_file(source, tmp_path / f"out.{written}", strip=True, branch=0)
    assert not re.search(b"Acme|xmpmeta|2020:01|Exif", result.read_bytes())
    assert not Image.open(result).getexif().get_ifd(ExifTags.IFD.GPSInfo)
    assert difference_in_view(source, result) < 5


def test_strip_keeps_the_shape_of_pixels_and_adds_nothing_to_a_deep_avif(tmp_path):
    result = upscale_file(save_picture(tmp_path / "fax.png", dpi=(200, 100)), strip=True)
    assert Image.open(result).info == {"aspect": (2, 1)}
    source = save_heif(tmp_path / "a.avif", smooth_picture(64, 64), 10, exif=camera_exif())
    assert b"Exif" not in upscale_file(source, strip=True, scale=2).read_bytes()
