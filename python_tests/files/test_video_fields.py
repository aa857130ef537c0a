"""Film, telecine and true fields, told apart by their pictures."""

import re
from fractions import Fraction

import numpy as np
import pytest
from file_support import command
from PIL import Image, ImageDraw, ImageFont
from video_support import decoded, ffmpeg, frame_times, planes, video_stream, write_frames

from armcuda import upscale_file

NTSC, FILM = Fraction(30000, 1001), Fraction(24000, 1001)
ROWS, COLUMNS = np.mgrid[:64, :96]


def moment(number):
    """Slanting waves that move, so that each moment can be told from the others."""
    x = COLUMNS + 3 * number
    return 128 + 50 * np.sin(x / 5 + ROWS / 9) + 40 * np.sin(x / 13.7 - ROWS / 7)


def disc(path, fields, rate, order="tff", flagged=True):
    """`fields` says which moment each field shows, in the order in which they are shown."""
    first = ["tff", "bff"].index(order) == ROWS % 2
    woven = [np.where(first, moment(a), moment(b)) for a, b in np.reshape(fields, (-1, 2))]
    raw = write_frames(path.with_suffix(".nut"), woven, rate)
    flags = ["-flags", "+ilme+ildct", "-top", int(order == "tff")] * flagged
    return ffmpeg(path, "-i", raw, "-c:v", "mpeg2video", "-q:v", 2, "-bf", 2, *flags)


def pulldown(moments):
    return [number for place, number in enumerate(moments) for _ in range(2 + place % 2)]


def whole(source, capsys, *options):
    """The printed remark, the moment that each frame shows, and the frames' times."""
    result = source.with_name("out.mkv")
    assert command(source, "-o", result, "--size", "96x64", "--codec", "ffv1", *options) == 0
    truth = np.array([moment(number) for number in range(120)])
    errors = [np.abs(truth - planes(frame)[0]).mean((1, 2)) for frame in decoded(result)]
    assert max(each.min() for each in errors) < 2  # a combed frame is off by ten
    remark = capsys.readouterr().out.partition("large enough")[2].strip(", \n")
    return remark, [int(each.argmin()) for each in errors], frame_times(result)


def assert_steady(times, rate):
    assert times == pytest.approx([number / rate for number in range(len(times))], abs=6e-4)


def test_film_that_is_flagged_interlaced_is_left_as_it_is(tmp_path, capsys):
    source = disc(tmp_path / "in.mpg", np.repeat(range(20), 2), 25)
    assert decoded(source)[0].interlaced_frame
    assert whole(source, capsys)[0] == "left progressive"
    for old, new in zip(decoded(source), decoded(tmp_path / "out.mkv"), strict=True):
        assert np.array_equal(planes(old)[0], planes(new)[0]) and not new.interlaced_frame


@pytest.mark.parametrize(("order", "rate"), [("tff", Fraction(25)), ("bff", NTSC)])
def test_each_true_field_becomes_a_frame(order, rate, tmp_path, capsys):
    remark, moments, times = whole(disc(tmp_path / "in.vob", range(44), rate, order), capsys)
    assert remark.startswith("interlaced") and moments == list(range(44))
    assert_steady(times, 2 * rate)


def test_a_wrong_field_order_is_put_right(tmp_path, capsys):
    swapped = np.arange(40).reshape(-1, 2)[:, ::-1]
    assert whole(disc(tmp_path / "in.mpg", swapped, 25), capsys)[1] == list(range(40))


@pytest.mark.parametrize(("name", "order"), [("in.mkv", "tff"), ("in.vob", "bff")])
@pytest.mark.parametrize("count", [24, 26, 27])
def test_hard_telecine_is_undone(name, order, count, tmp_path, capsys):
    fields = pulldown(range(count))
    source = disc(tmp_path / name, fields[: len(fields) // 2 * 2], NTSC, order)
    remark, moments, times = whole(source, capsys)
    assert remark == "telecine undone" and moments == list(range(len(moments)))
    assert len(moments) >= count - 1  # only one field of the last may be there
    assert_steady(times, FILM)
    assert video_stream(tmp_path / "out.mkv")["avg_frame_rate"] == "24000/1001"


@pytest.mark.parametrize("skipped", [2, 4, 6, 8])
def test_telecine_that_starts_anywhere_in_its_cycle_loses_no_frame(skipped, tmp_path, capsys):
    fields = pulldown(range(28))[skipped:]
    _, moments, _ = whole(disc(tmp_path / "in.mkv", fields, NTSC), capsys)
    assert moments == list(range(moments[0], 28)) and moments[0] <= fields[1]


def test_video_within_a_telecined_film_loses_nothing_and_keeps_its_time(tmp_path, capsys):
    fields = [*pulldown(range(24)), *range(24, 44), *np.repeat(range(44, 54), 2)]
    fields += pulldown(range(54, 78))
    remark, moments, times = whole(disc(tmp_path / "in.vob", fields, NTSC), capsys)
    assert remark == "telecine undone" and moments == list(range(78))
    assert times[54] == pytest.approx(50 / NTSC, abs=6e-4)


def test_film_whose_fields_are_a_step_out_is_matched(tmp_path, capsys):
    fields = [0, *np.repeat(range(20), 2), 19]
    remark, moments, times = whole(disc(tmp_path / "in.mpg", fields, 25), capsys)
    assert remark == "film with its fields matched" and sorted(set(moments)) == list(range(20))
    assert_steady(times, 25)


def test_in_a_mixture_film_stays_whole_and_fields_become_frames(tmp_path, capsys):
    fields = [*np.repeat(range(15), 2), *range(15, 45)]
    remark, moments, _ = whole(disc(tmp_path / "in.mpg", fields, 25), capsys)
    assert remark.startswith("partly interlaced") and moments == list(range(45))


@pytest.mark.parametrize("name", ["in.vob", "in.mkv"])
@pytest.mark.parametrize("phase", [0, 1])
def test_soft_telecine_is_undone(name, phase, tmp_path, capsys):
    stream = disc(tmp_path / "in.m2v", np.repeat(range(24), 2), NTSC, flagged=False)
    data = bytearray(stream.read_bytes())
    for found in re.finditer(rb"\0\0\x01\xb5[\x10-\x1f]", data):
        data[found.end()] &= ~0x08  # progressive_sequence
    shown = 0
    for found in re.finditer(rb"\0\0\x01[\0\xb8]|\0\0\x01\xb5[\x80-\x8f]", data):
        if found[0][3] == 0xB8:
            group = shown
        elif found[0][3] == 0:
            number = group + (int.from_bytes(data[found.end() :][:2]) >> 6)
            shown += 1
        else:  # top_field_first and repeat_first_field
            data[found.end() + 2] |= (0x82, 0x00, 0x02, 0x80)[(number + phase) % 4]
    stream.write_bytes(data)
    source = ffmpeg(tmp_path / name, "-fflags", "+genpts", "-i", stream, "-c", "copy")
    remark, moments, times = whole(source, capsys)
    assert remark == "soft telecine undone" and moments == list(range(24))
    assert_steady([time - times[0] for time in times], FILM)


def test_a_disc_s_size_is_reason_enough_to_look(tmp_path):
    woven = [np.where(ROWS % 2, moment(n + 1), moment(n)) for n in range(0, 12, 2)]
    frames = [np.tile(frame, (9, 4))[:, :352] for frame in woven]
    source = write_frames(tmp_path / "in.mkv", frames)
    assert not decoded(source)[0].interlaced_frame
    assert len(decoded(upscale_file(source, size="88x144"))) == 12
    other_size = write_frames(tmp_path / "other.mkv", woven)
    assert len(decoded(upscale_file(other_size, size="96x64"))) == 6


def test_ten_bits_outlast_the_matching_of_fields(tmp_path):
    fields = np.reshape(pulldown(range(8)), (-1, 2))
    woven = [np.where(ROWS % 2, 4 * moment(b), 4 * moment(a)) for a, b in fields]
    source = write_frames(tmp_path / "in.mkv", woven, NTSC, pixels="yuv422p10le")
    result = upscale_file(source, size="96x64", fields="telecine")
    for number, frame in zip(range(8), decoded(result), strict=True):
        assert np.array_equal(planes(frame)[0], np.floor(4 * moment(number)))


@pytest.mark.parametrize(
    ("asked", "count"), [("progressive", 20), ("interlaced", 40), ("telecine", 16)]
)
def test_the_option_overrides_the_pictures(asked, count, tmp_path):
    fields = range(40) if asked == "progressive" else np.repeat(range(20), 2)
    source = disc(tmp_path / "in.mpg", fields, NTSC)
    assert len(decoded(upscale_file(source, size="96x64", fields=asked))) == count


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"preset": "ultrafast"}),
        ("mpeg2video", {"qmax": "3"}),
        ("mpeg2video", {"qmax": "3", "flags": "+ilme+ildct"}),
    ],
)
def test_small_text_that_scrolls_is_no_sign_of_fields(codec, options, rows, tmp_path, capsys):
    page = Image.new("L", (352, 520), 16)
    for top in range(0, 520, 14):
        line = f"{top} Second EDITOR Effie Zeller, best boy Fred Teale, SOUND effects"
        ImageDraw.Draw(page).text((top % 23, top), line, 235, ImageFont.load_default(10))
    frames = [np.asarray(page)[rows * number :][:480] for number in range(11)]
    source = write_frames(tmp_path / "in.mkv", frames, NTSC, codec, options=options)
    assert command(source, "--size", "44x60") == 0
    assert capsys.readouterr().out.endswith("left progressive\n")
