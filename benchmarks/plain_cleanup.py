"""The glomerulosclerosis paper's clean-up on a whole array, in scikit-image."""

import numpy as np
from scipy import ndimage
from skimage import morphology


def plain_cleanup(mask, closing=5, opening=10, min_area=1000):
    """Sizes are in pixels."""
    mask = morphology.closing(mask, morphology.disk(closing), mode="ignore")
    mask = ndimage.binary_fill_holes(mask)
    mask = morphology.opening(mask, morphology.disk(opening), mode="ignore")
    labels, _ = ndimage.label(mask)
    return mask & (np.bincount(labels.ravel()) >= min_area)[labels]
