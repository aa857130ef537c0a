import numpy as np
import pytest
from scipy.stats import spearmanr
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from training.picture_sets import photograph

from armcuda.data.metrics import EXACT_PSNR, luma, psnr, ssim
from armcuda.evaluation.ablations.routing import rank_correlation


@pytest.mark.parametrize("size", [(11, 11), (12, 75), (74, 74), (75, 139), (150, 31)])
def test_metrics_agree_with_scikit_image(size):
    truth = photograph(1, *size)
    noise = np.random.default_rng(0).integers(-20, 21, truth.shape)
    result = (truth + noise).clip(0, 255).astype(np.uint8)
    planes = rgb2ycbcr(truth)[:, :, 0], rgb2ycbcr(result)[:, :, 0]
    wanted = structural_similarity(
        *planes, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )
    assert psnr(result, truth) == pytest.approx(peak_signal_noise_ratio(truth, result))
    assert luma(truth) == pytest.approx(planes[0], abs=1e-4)
    assert ssim(luma(result), luma(truth)) == pytest.approx(wanted, abs=1e-6)


def test_an_exact_picture_has_a_finite_psnr():
    assert psnr(photograph(), photograph()) == EXACT_PSNR


def test_rank_correlation_agrees_with_scipy_on_ties():
    first, noise = np.random.default_rng(0).integers(9, size=(2, 101))
    assert rank_correlation(first, noise - first) == pytest.approx(
        spearmanr(first, noise - first)[0]
    )
    assert rank_correlation(first, np.ones(101)) is None
