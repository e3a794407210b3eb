"""The 95% interval of a mean over runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clinrepro.metrics.names import SHARE

Resampled = Sequence[float | None] | NDArray[np.float64]


def interval(
    mean: float, resampled: Sequence[Resampled], limits: tuple[float, float] = SHARE
) -> tuple[float, float] | tuple[None, None]:
    """From each run's value on each resample, [runs, resamples], with None or NaN where it is undefined.

    A resample loses a third of the rarest codes, which drags macro averages down. So the percentiles are
    taken about the resamples' own mean, and laid around the estimate.
    """
    shared = min(map(len, resampled))  # folds differ in their patients, and so can in their resamples
    means = np.array([each[:shared] for each in resampled], np.float64).mean(0)
    if np.isnan(means).all():
        return None, None
    low, high = np.nanpercentile(means, [2.5, 97.5]) - np.nanmean(means) + mean
    return float(np.clip(low, limits[0], mean)), float(np.clip(high, mean, limits[1]))
