"""`av.VideoFrame`s, in their own planes."""

from fractions import Fraction

import av
import numpy as np
import pytest
from int8_twin import video_model
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler, _cpu
from armcuda.ffmpeg.filtering import Filters, showinfo_fields
from armcuda.images.frames.layouts import Layout
from armcuda.images.frames.planes import Axis, Plane, Resampling
from armcuda.native import finish

PLANAR = ["yuv420p", "yuvj420p", "yuv422p10le", "yuv444p12le", "yuv420p16le", "yuv411p"]
PLANAR += ["yuva420p", "gray", "gray10le", "nv12", "nv21", "nv16", "p010le", "p416le"]
LUMA, RGB = video_model(2), random_model("plain", 2, (8,))


def planes_of(frame):
    return Layout.of(frame).planes(frame)


def levels_of(frame):
    return [plane.samples >> plane.shift for plane in planes_of(frame)]


def frame_of(name, size, make, siting=None):
    """`make(index, plane)` gives each plane's levels."""
    frame = av.VideoFrame(*size, name)
    if siting:
        (frame,) = Filters(frame, f"setparams=chroma_location={siting}").push(frame)
        frame.make_writable()
    for index, plane in enumerate(planes_of(frame)):
        plane.samples[:] = np.round(make(index, plane)).astype(int) << plane.shift
    return frame


def noisy_frame(name, size=(45, 37), seed=0):
    def make(index, plane):
        levels = patchy_image(*plane.samples.shape, 8, 1, 4 * seed + index)[:, :, 0]
        return levels * 2.0 ** (plane.depth - 8) * 0.999

    return frame_of(name, size, make)


def lanczos_matrix(places, count, stretch, wrap=False):
    inputs = np.arange(-(reach := int(4 * stretch) + 4), count + reach)
    distances = (inputs - np.asarray(places)[:, None]) / max(stretch, 1)
    weights = np.sinc(distances) * np.sinc(distances / 3) * (np.abs(distances) < 3)
    inside = inputs % count if wrap else inputs.clip(0, count - 1)
    return weights / weights.sum(1, keepdims=True) @ np.eye(count)[inside]


def resized(levels, shape, wrap=False):
    down, across = (
        lanczos_matrix(
            (np.arange(after) + 0.5) * before / after - 0.5, before, before / after, wrap
        )
        for before, after in zip(levels.shape, shape, strict=True)
    )
    return down @ levels @ across.T


@pytest.mark.parametrize("seed", range(16))
def test_the_filter_matches_two_matrix_products(seed):
    rng = np.random.default_rng(seed)
    before = [(1, 1), (3, 700), (320, 5)][seed] if seed < 3 else tuple(rng.integers(1, 90, 2))
    ratios = rng.choice([0.07, 0.3, 0.67, 0.75, 0.8, 0.9, 1, 1, 1.5, 2, 4], 2) if seed > 2 else 1.1
    after = tuple(np.ceil(np.multiply(before, ratios)).astype(int))
    wrap, adds, step = seed % 4 == 3, seed % 3 == 1, seed % 3 + 1
    depth, shift = [(8, 0), (10, 0), (10, 6), (16, 0)][rng.integers(4)]

    def random_plane(shape, depth, shift=0):
        levels = rng.integers(2**depth, size=(shape[0], shape[1] * step)) << shift
        samples = levels.astype(np.uint8 if depth == 8 else np.uint16)[:, ::step]
        return Plane(samples, *map(Axis, shape), depth, shift)

    sources = [random_plane(before, rng.choice([8, 12])) for _ in range(seed % 3 + 1)]
    terms = [(plane, rng.uniform(-0.3, 1) * 2.0 ** (depth - plane.depth)) for plane in sources]
    mixed = sum(plane.samples * weight for plane, weight in terms)
    for name in _cpu.instruction_sets():
        target = random_plane(after, depth, shift)
        expected = resized(mixed, after, wrap) + 9.25 + adds * (target.samples >> shift)
        neighbours = np.delete(target.samples.base, np.s_[::step], 1)
        finish(_cpu.resampling([Resampling(target, terms, 9.25, adds).native()], wrap, name, 2))
        error = largest_difference(target.samples / 2**shift, expected.clip(0, 2**depth - 1))
        assert error < 0.5 + 2**depth * 1e-6, name
        assert np.array_equal(np.delete(target.samples.base, np.s_[::step], 1), neighbours)


@pytest.mark.parametrize("name", PLANAR)
def test_the_network_enlarges_luma_and_the_frame_keeps_its_format(name):
    frame = noisy_frame(name)
    result = Upscaler(LUMA).stream(branch=-1)(frame)
    assert (result.format.name, result.width, result.height) == (name, 90, 74)
    luma, depth = levels_of(frame)[0], planes_of(frame)[0].depth
    wide = luma << (16 - depth) if depth > 8 else luma
    expected = Upscaler(LUMA)(wide, branch=-1) / 2 ** (-depth % 8)
    assert largest_difference(levels_of(result)[0], expected.clip(0, 2**depth - 1)) <= 0.5
    assert psnr(expected, Upscaler(LUMA)(wide, branch=0) / 2 ** (-depth % 8), 2**depth) < 50


@pytest.mark.parametrize("model", [LUMA, RGB], ids=["luma", "rgb"])
@pytest.mark.parametrize("name", PLANAR)
def test_flat_planes_stay_exact_beyond_black_and_white_too(name, model):
    stream = Upscaler(model, size=(51, 51)).stream(branch=-1)
    for shares in ([1, 0.5, 0.5, 1], [0, 0.5, 0.5, 0], [0.97, 0.02, 1, 0.3], [0.4, 0.47, 0.6, 0.9]):
        frame = frame_of(name, (33, 20), lambda i, plane, s=shares: s[i] * (2**plane.depth - 1))
        for before, after in zip(levels_of(frame), levels_of(stream(frame)), strict=True):
            assert np.unique(after).tolist() == [before[0, 0]]


@pytest.mark.parametrize("model", [LUMA, RGB], ids=["luma", "rgb"])
@pytest.mark.parametrize("size", [(96, 80), (71, 59)])
@pytest.mark.parametrize(
    "siting, down, across",
    [(None, 0.5, 0), ("center", 0.5, 0.5), ("topleft", 0, 0), ("bottom", 1, 0.5)],
)
def test_chroma_stays_where_its_siting_puts_it(siting, down, across, size, model):
    def waves(index, plane):
        shape, (height, width) = plane.samples.shape, (plane.rows.pixels, plane.columns.pixels)
        y, x = (2 * np.indices(shape) + np.reshape([down, across], (2, 1, 1))) + 0.5
        return [512, 512 + 100 * np.sin(20 * x / width), 512 + 100 * np.sin(20 * y / height)][index]

    frame = frame_of("yuv420p10le", (48, 40), waves, siting)
    result = Upscaler(model, size=size)(frame, branch=0)
    assert (result.width, result.height) == size
    assert showinfo_fields(result)["cl"] == (siting or "unspecified")
    # A quarter of a pixel off would be 5 levels or more.
    for index, plane in enumerate(planes_of(result)):
        assert np.abs(plane.samples.astype(int) - waves(index, plane))[5:-5, 5:-5].max() < 3.5


@pytest.mark.parametrize("name", ["yuv420p", "yuyv422", "bgr0"])
def test_times_and_tags_are_kept_and_the_input_is_untouched(name):
    frame = noisy_frame("yuv420p", (44, 36)).reformat(format=name)
    tags = {"pts": 7, "duration": 3, "time_base": Fraction(1, 90), "color_trc": 16}
    tags |= {"color_primaries": 9, "color_range": 2, "colorspace": 0 if name == "bgr0" else 9}
    stream = Upscaler(LUMA).stream()
    assert (stream(frame).pts, stream(frame).time_base, frame.time_base) == (None, None, None)
    for key, value in tags.items():
        setattr(frame, key, value)
    before, frame.pict_type = bytes(frame.planes[0]), 1
    result = stream(frame)
    assert {key: getattr(result, key) for key in tags} == tags
    assert (result.format.name, result.pict_type, bytes(frame.planes[0])) == (name, 0, before)


@pytest.mark.parametrize("matrix, full", [(1, False), (6, False), (9, False), (5, True)])
def test_an_rgb_model_sees_the_frames_own_colours(matrix, full):
    names = {1: "bt709", 6: "smpte170m", 9: "bt2020", 5: "bt470"}
    picture = (patchy_image(30, 40, 8, seed=1) * np.array([1.2, 0.6, 0.9]) * 200).astype(np.uint16)
    options = f"out_color_matrix={names[matrix]}:out_range={'pc' if full else 'tv'}"

    def as_yuv(rgb):
        frame = av.VideoFrame.from_ndarray(rgb, "rgb48le")
        graph = f"scale={options}:flags=accurate_rnd+full_chroma_int,format=yuv444p12le"
        return next(Filters(frame, graph).push(frame))

    upscaler = Upscaler(RGB)
    made, expected = upscaler(as_yuv(picture), branch=-1), as_yuv(upscaler(picture, branch=-1))
    for found, wanted in zip(levels_of(made), levels_of(expected), strict=True):
        assert psnr(found, wanted, 4095) > 62


@pytest.mark.parametrize(
    "name, plain",
    [
        ("rgba", "rgba"),
        ("bgr24", "rgb24"),
        ("gbrp", "rgb24"),
        ("rgb48be", "rgb48le"),
        ("rgba64le", "rgba64le"),
    ],
)
def test_an_rgb_frame_gives_what_its_array_does(name, plain):
    frame = noisy_frame("yuva420p").reformat(format=name)
    upscaler = Upscaler(RGB, 1.5)
    result = upscaler(frame)
    assert result.format.name == name
    assert np.array_equal(result.to_ndarray(format=plain), upscaler(frame.to_ndarray(format=plain)))


@pytest.mark.parametrize("name", ["nv12", "nv21", "yuyv422", "yuv420p10be", "p010le"])
def test_other_ways_to_store_the_samples_give_the_same_result(name):
    plain = {"yuyv422": "yuv422p", "nv12": "yuv420p", "nv21": "yuv420p"}.get(name, "yuv420p10le")
    frame, upscaler = noisy_frame(plain, (44, 36)), Upscaler(LUMA)
    (flipped,) = Filters(frame, "vflip").push(frame)
    flipped = frame_of(plain, (44, 36), lambda index, _: levels_of(flipped)[index])
    (flipped,) = Filters(flipped, "vflip").push(flipped)
    assert flipped.planes[0].line_size < 0
    for result in upscaler(frame.reformat(format=name)).reformat(format=plain), upscaler(flipped):
        assert all(map(np.array_equal, levels_of(result), levels_of(upscaler(frame))))


@pytest.mark.parametrize("name", ["yuv420p", "p010le"])
def test_a_stream_reuses_patches_and_leaves_earlier_results_alone(name):
    upscaler = Upscaler(LUMA)
    stream, frames = upscaler.stream(branch=-1), [noisy_frame(name, (160, 96)) for _ in range(5)]
    for index, frame in enumerate(frames):
        for plane in planes_of(frame):
            plane.samples[4:12, 4 + index : 12 + index] = 0
    results = list(map(stream, frames))
    assert stream.reused > 0.8
    for frame, result in zip(frames, results, strict=True):
        assert all(map(np.array_equal, levels_of(result), levels_of(upscaler(frame, branch=-1))))


@pytest.mark.parametrize("name", ["yuv444p", "yuva420p", "p010le", "yuv422p10le"])
@pytest.mark.parametrize("scale", [2, 3])
def test_nearest_repeats_every_plane(name, scale):
    frame = noisy_frame(name)
    result = Upscaler("nearest", scale)(frame)
    for before, after in zip(levels_of(frame), levels_of(result), strict=True):
        rows, columns = np.indices(after.shape) // scale
        assert np.array_equal(after, before[rows, columns])


def test_a_frame_has_a_plan_and_one_that_is_large_enough_is_only_reduced():
    frame = noisy_frame("yuv420p10le", (96, 64))
    wide = levels_of(frame)[0] << 6
    assert np.array_equal(Upscaler(LUMA).plan(frame).branches, Upscaler(LUMA).plan(wide).branches)
    small = Upscaler(LUMA, size=(48, 48))(frame)
    assert (
        largest_difference(levels_of(small)[0], resized(wide / 64, (32, 48)).clip(0, 1023)) < 0.51
    )


@pytest.mark.parametrize("name", ["pal8", "gbrpf32le", "monob", "bayer_rggb8"])
def test_a_format_that_cannot_be_kept_is_refused_by_name(name):
    with pytest.raises(ValueError, match=f"{name} cannot be enlarged.*reformat"):
        Upscaler(LUMA)(av.VideoFrame(16, 16, name))


def test_a_frame_takes_no_out_and_needs_pixels():
    with pytest.raises(TypeError, match="a frame gives a new one"):
        Upscaler(LUMA)(noisy_frame("gray"), out=noisy_frame("gray"))
    with pytest.raises(ValueError, match="at least one pixel"):
        Upscaler(LUMA)(av.VideoFrame())
