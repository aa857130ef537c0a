"""Reduction, degradation and crops."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL.ImageFilter import SMOOTH
from support import largest_difference, psnr, shared
from training.picture_sets import photograph, picture_folder, save

from armcuda.data import damage
from armcuda.data.codecs import compress_frames, compress_video
from armcuda.data.folders import Example, PictureFolder
from armcuda.data.graphics import draw_graphics, draw_screentone
from armcuda.data.inputs import Inputs
from armcuda.data.reduction import reduce_at_random, reduce_bicubic
from armcuda.training.crops import CropSource
from armcuda.training.recipes import FAST, PAPER, POLISH


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_reduction_is_matlabs_on_set5(scale):
    examples = list(PictureFolder(shared("images", "test", "Set5"), scale))
    assert len(examples) == 5
    for example in examples:
        assert np.array_equal(reduce_bicubic(example.truth, scale), example.given_input)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_reduction_agrees_with_torch_away_from_the_edges(scale):
    picture = np.random.default_rng(scale).integers(40, 216, (13 * scale, 17 * scale, 3), np.uint8)
    planes = torch.tensor(picture).permute(2, 0, 1)[None].double()
    wanted = F.interpolate(planes, (13, 17), mode="bicubic", antialias=True)[0].permute(1, 2, 0)
    assert largest_difference(reduce_bicubic(picture, scale)[2:-2, 2:-2], wanted[2:-2, 2:-2]) < 1.2


@pytest.mark.parametrize(
    "name, scale, channels", [("light", 2, 3), ("heavy", 1, 3), ("heavy", 4, 1), ("video", 3, 1)]
)
def test_damage_is_seeded_varied_and_never_shifts_the_picture(name, scale, channels):
    truth = photograph(0, 33 * scale, 41 * scale)[:, :, :channels]
    clean = reduce_bicubic(truth, scale)

    def draw(seed):
        return damage.DAMAGES[name].apply(truth, scale, np.random.default_rng(seed))

    draws = [draw(seed) for seed in range(40)]
    assert np.array_equal(draws[7][0], draw(7)[0])
    assert len({small.tobytes() for small, _ in draws}) > 20
    assert 0 < sum(severity == 0 for _, severity in draws) < 10
    for small, _ in draws:
        shifted = [np.roll(clean, step, axis) for step in (-1, 1) for axis in (0, 1)]
        assert small.shape == clean.shape
        assert psnr(small, clean) > max(psnr(small, other) for other in shifted)


@pytest.mark.parametrize(
    "name, kinds",
    [
        ("none", ""),
        ("resized", "reduce_at_random"),
        ("light", "reduce_at_random add_noise compress_jpeg h264"),
        ("heavy", "reduce_at_random add_noise blur compress_jpeg twice compress_webp h264"),
        (
            "harsh",
            "reduce_at_random add_halftone add_noise blur sharpen compress_jpeg twice "
            "compress_webp h264",
        ),
        ("video", "reduce_at_random add_noise h264 hevc mpeg2video compress_jpeg"),
    ],
)
def test_each_damage_has_its_kinds(monkeypatch, name, kinds):
    seen, calls = set(), []
    for kind in ("compress_jpeg", "compress_webp", "add_noise", "add_halftone", "reduce_at_random"):
        monkeypatch.setattr(damage, kind, lambda small, *_, k=kind: calls.append(k) or small)
    monkeypatch.setattr(damage, "compress_video", lambda small, k, _: calls.append(k) or small)
    for kind in ("blur", "sharpen"):
        monkeypatch.setattr(damage, f"_{kind}", lambda _, k=kind: calls.append(k) or SMOOTH)
    for seed in range(200):
        calls.clear()
        damage.DAMAGES[name].apply(photograph(1, 16, 16), 1, np.random.default_rng(seed))
        seen |= {*calls, *["twice"] * (calls.count("compress_jpeg") == 2)}
    assert seen == set(kinds.split())


@pytest.mark.parametrize("codec", ["jpeg", "webp", "h264"])
def test_severity_rises_with_the_harm_that_a_codec_does(codec):
    truth, settings = photograph(0, 48, 48), damage.DAMAGES["heavy"].codecs[codec].settings
    alone = damage.Damage(clean=0, codecs={codec: damage.Codec(1, settings)})
    draws = [alone.apply(truth, 1, np.random.default_rng(seed)) for seed in range(20)]
    qualities, severities = np.array([(psnr(small, truth), each) for small, each in draws]).T
    assert 0 <= severities.min() < 0.2 and 0.8 < severities.max() <= 1
    assert np.corrcoef(qualities, severities)[0, 1] < -0.7


def test_a_stated_jpeg_has_the_severity_that_training_gives_it():
    severities = [damage.jpeg_severity(quality) for quality in (10, 30, 60, 89, 100)]
    assert severities == pytest.approx([1, 1, 0.5, 0, 0], abs=0.01)


def test_other_reductions_are_softer_and_sharper_than_bicubic():
    noise = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
    rng = np.random.default_rng(0)
    contrasts = [reduce_at_random(noise, 4, rng).std() for _ in range(20)]
    usual = reduce_bicubic(noise, 4).std()
    assert min(contrasts) < 0.9 * usual and max(contrasts) > 1.5 * usual


@pytest.mark.parametrize(
    "codec, quantisers", [("h264", (18, 32)), ("hevc", (18, 32)), ("mpeg2video", (2, 8))]
)
def test_a_coarser_video_quantiser_loses_more(capfd, codec, quantisers):
    picture = photograph(0, 64, 80)
    fine, coarse = (psnr(compress_video(picture, codec, q), picture) for q in quantisers)
    assert fine > coarse + 2 and coarse > 25
    assert not capfd.readouterr().err


@pytest.mark.parametrize("scale", [1, 3, 4])
def test_graphics_are_seeded_and_have_flat_colour_and_hard_edges(scale):
    drawn = [draw_graphics(24, scale, np.random.default_rng(seed)) for seed in range(30)]
    assert np.array_equal(drawn[3], draw_graphics(24, scale, np.random.default_rng(3)))
    assert {each.shape for each in drawn} == {(24 * scale, 24 * scale, 3)}
    steps = np.abs(np.diff(np.array(drawn, int), axis=2))
    assert (steps == 0).mean() > 0.5 and np.median(steps.max((1, 2, 3))) > 120


def neighbours_correlation(plane):
    return np.corrcoef(plane[:, 1:].ravel(), plane[:, :-1].ravel())[0, 1]


def test_noise_has_its_level_and_coarse_noise_its_grain():
    grey = np.full((61, 83, 1), 128, np.uint8)
    fine, coarse = (damage.add_noise(grey, 18, np.random.default_rng(0), g) for g in (1, 3))
    assert fine.std() == pytest.approx(18, abs=0.6) and abs(neighbours_correlation(fine)) < 0.1
    assert 12 < coarse.std() < 19 and neighbours_correlation(coarse) > 0.7


def strongest_period(plane):
    spectrum = np.abs(np.fft.fft2(plane - plane.mean()))
    peak = np.unravel_index(spectrum.argmax(), plane.shape)
    return 1 / np.hypot(*np.fft.fftfreq(len(plane))[list(peak)])


def test_halftone_has_its_pitch_and_keeps_the_tone():
    printed = damage.add_halftone(
        np.full((120, 120, 3), 128, np.uint8), 6, np.random.default_rng(1)
    )
    for plane in printed.transpose(2, 0, 1):
        assert strongest_period(plane) == pytest.approx(6, rel=0.05)
        assert plane.mean() == pytest.approx(128, abs=3) and plane.std() > 10


def test_screentone_has_dots_of_many_pitches():
    drawn = [draw_screentone(32, 2, np.random.default_rng(seed)) for seed in range(60)]
    pitches = np.array([strongest_period(each[:, :, 1]) / 2 for each in drawn])
    assert ((pitches > 2) & (pitches < 4)).sum() > 3 and ((pitches > 5) & (pitches < 11)).sum() > 3


def test_aliased_inputs_hold_only_the_truths_own_colours():
    truth = 255 * np.random.default_rng(0).integers(2, size=(24, 36, 3), dtype=np.uint8)
    small, _ = damage.Damage(aliased=1).apply(truth, 4, np.random.default_rng(0))
    assert small.shape == (6, 9, 3) and set(np.unique(small)) == {0, 255}


def test_two_rounds_of_damage_keep_the_size_and_place():
    truth, twice = photograph(0, 99, 123), replace(damage.DAMAGES["harsh"], earlier_size=1, noise=0)
    clean = reduce_bicubic(truth, 3)
    for seed in range(12):
        small, _ = twice.apply(truth, 3, np.random.default_rng(seed))
        shifted = [np.roll(clean, step, axis) for step in (-1, 1) for axis in (0, 1)]
        assert psnr(small, clean) > max(psnr(small, other) for other in shifted)


@pytest.mark.parametrize("codec", damage.DAMAGES["sequences"].codecs)
def test_coded_frames_come_back_in_order_and_lose_more_at_a_harsher_setting(capfd, codec):
    frames = np.stack([photograph(0, 48, 96)[:, 4 * n :][:, :32] for n in range(6)])
    settings = damage.DAMAGES["sequences"].codecs[codec].settings
    mild, harsh = (compress_frames(frames, codec, setting) for setting in settings)
    assert psnr(mild, frames) > psnr(harsh, frames) + 1
    assert [np.argmax([psnr(each, true) for true in frames]) for each in harsh] == [*range(6)]
    assert not capfd.readouterr().err


@pytest.mark.parametrize("grey", [False, True])
def test_each_input_of_a_sequence_belongs_to_its_own_truth(grey):
    inputs, example = Inputs("sequences", grey=grey), Example("a", photograph(0, 66, 90), None)
    moved = 0
    for seed in range(8):
        pairs = inputs.pairs(example, 3, np.random.default_rng(seed))
        first, last = (reduce_bicubic(pairs[n].target, 3) for n in (0, -1))
        assert len(pairs) == 16 and pairs[0].small.shape == (22, 30, 1 if grey else 3)
        if psnr(first, last) < 22:
            moved += 1
            assert psnr(pairs[0].small, first) > psnr(pairs[0].small, last)
            assert psnr(pairs[-1].small, last) > psnr(pairs[-1].small, first)
    assert moved >= 3


def batch_of(folder, scale, recipe):
    crops = CropSource(PictureFolder(folder, scale, recipe.patch), recipe, Inputs(), folder)
    pairs = [crops.crop(np.random.default_rng(seed))[0] for seed in range(recipe.batch)]
    crops.close()
    return np.stack([pair.small for pair in pairs]), np.stack([pair.target for pair in pairs])


def test_a_share_of_crops_is_drawn_and_reduced_by_area(tmp_path):
    recipe = replace(FAST, patch=12, batch=40, graphics=0.3)
    inputs, truths = batch_of(picture_folder(tmp_path), 2, recipe)
    means = truths.reshape(40, 12, 2, 12, 2, 3).mean((2, 4))
    assert 4 <= (np.abs(inputs - means).max((1, 2, 3)) <= 0.5).sum() <= 18


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_each_input_is_the_reduction_of_its_truth(tmp_path, scale):
    inputs, truths = batch_of(picture_folder(tmp_path), scale, replace(FAST, patch=11, batch=5))
    assert truths.shape == (5, 11 * scale, 11 * scale, 3)
    for small, truth in zip(inputs, truths, strict=True):
        assert np.array_equal(small, reduce_bicubic(truth, scale))


@pytest.mark.parametrize("distort", [False, True])
def test_distorted_crops_are_stretched_and_some_recoloured(tmp_path, distort):
    # Red rises as fast downwards as green does across, and blue is always the least.
    rows, columns = np.mgrid[:60, :60]
    save(tmp_path / "a.png", np.dstack([70 + 3 * rows, 70 + 3 * columns, 0 * rows]).astype("u1"))
    recipe = replace(POLISH, patch=11, batch=60, distort=distort)
    inputs, truths = batch_of(tmp_path, 2, recipe)
    assert all(np.array_equal(a, reduce_bicubic(b, 2)) for a, b in zip(inputs, truths, strict=True))
    kept = truths[~truths[..., 2].any((1, 2))]
    stretches = np.abs(np.log(kept[..., 0].std((1, 2)) / kept[..., 1].std((1, 2))))
    if distort:
        assert 30 < len(kept) < 58 and np.median(stretches) > 0.05
    else:
        assert len(kept) == 60 and stretches.max() < 0.02


def test_paired_crops_stay_aligned_and_take_all_eight_turns(tmp_path):
    small = np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8)
    save(tmp_path / "HR/a.png", small.repeat(3, 0).repeat(3, 1))
    save(tmp_path / "LR_unknown/X3/ax3.png", small)
    inputs, truths = batch_of(tmp_path, 3, replace(FAST, patch=5, batch=20))
    assert np.array_equal(inputs.repeat(3, 1).repeat(3, 2), truths)
    inputs, _ = batch_of(tmp_path, 3, replace(PAPER, patch=9, batch=80))
    turns = {np.rot90(side, turn).tobytes() for side in (small, small[::-1]) for turn in range(4)}
    assert {one.tobytes() for one in inputs} == turns
