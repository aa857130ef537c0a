import numpy as np
import pytest
from scipy.stats import spearmanr
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from training.picture_sets import photograph

from armcuda import _cpu
from armcuda.data.metrics import EXACT_PSNR, compare, psnr
from armcuda.evaluation.ablations.routing import rank_correlation


@pytest.mark.parametrize("isa", _cpu.instruction_sets())
@pytest.mark.parametrize("size", [(11, 11), (12, 75), (128, 128), (133, 139), (271, 267)])
@pytest.mark.parametrize("levels", [1, 20, 255])
def test_metrics_agree_with_scikit_image(size, levels, isa, monkeypatch):
    monkeypatch.setenv("ARMCUDA_ISA", isa)
    truth = photograph(1, *size)
    truth[:40, :60] = 254  # where a variance in floats is least exact
    noise = np.random.default_rng(0).integers(-levels, levels + 1, truth.shape)
    result = (truth + noise).clip(0, 255).astype(np.uint8)
    planes = rgb2ycbcr(truth)[:, :, 0], rgb2ycbcr(result)[:, :, 0]
    ssim = structural_similarity(
        *planes, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )
    found = compare(result, truth)
    assert found.psnr == pytest.approx(peak_signal_noise_ratio(truth, result), abs=1e-9)
    assert found.psnr_y == pytest.approx(peak_signal_noise_ratio(*planes, data_range=255), abs=1e-4)
    assert found.ssim_y == pytest.approx(ssim, abs=2e-5)
    assert psnr(result, truth) == pytest.approx(found.psnr)


def test_neither_strides_nor_threads_change_the_metrics(monkeypatch):
    first, second = np.random.default_rng(0).integers(256, size=(2, 701, 523, 3), dtype=np.uint8)
    found = []
    for threads, view in (
        ("1", first),
        ("3", np.asfortranarray(first)),
        ("2", first[::-1].copy()[::-1]),
    ):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(compare(view, second))
    assert found[0] == found[1] == found[2]


def test_an_exact_picture_has_a_finite_psnr():
    assert compare(photograph(), photograph()) == pytest.approx((EXACT_PSNR, EXACT_PSNR, 1))


def test_rank_correlation_agrees_with_scipy_on_ties():
    first, noise = np.random.default_rng(0).integers(9, size=(2, 101))
    assert rank_correlation(first, noise - first) == pytest.approx(
        spearmanr(first, noise - first)[0]
    )
    assert rank_correlation(first, np.ones(101)) is None
