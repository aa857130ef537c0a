"""Edge scores by OpenCV, as the ARM authors take them."""

import cv2
import numpy as np


def opencv_scores(image, patch, operator):
    """In grey levels, for each patch of an `(H, W, C)` image."""

    def edges(grey):
        if operator in ("laplacian", "seamless"):
            return cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S, ksize=3))
        kernel = np.outer([1, 2 if operator == "sobel" else 1, 1], [-1, 0, 1]).astype(np.float32)
        both = (cv2.filter2D(grey, cv2.CV_16S, each) for each in (kernel, kernel.T))
        return np.mean([cv2.convertScaleAbs(each) for each in both], 0)

    def score(y, x):
        part = np.s_[y : y + patch, x : x + patch]
        return (edges(grey)[part] if operator == "seamless" else edges(grey[part].copy())).mean()

    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[2] == 3 else image[:, :, 0]
    tops, lefts = (range(0, side, patch) for side in grey.shape)
    return np.array([[score(y, x) for x in lefts] for y in tops])
