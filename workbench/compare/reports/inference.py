"""Confidence intervals and a significance test. Each takes one value per task, because repeats are correlated."""

import math
from collections.abc import Sequence
from operator import add
from statistics import fmean

_Z_SCORE_95 = 1.96


def compute_wilson_interval(success_total: float, sample_size: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of the mean of `sample_size` values in [0, 1] that sum to `success_total`.

    It is conservative for fractional values, whose variance is lower than that of zeros and ones.
    """
    denominator = sample_size + _Z_SCORE_95**2
    centre = (success_total + _Z_SCORE_95**2 / 2) / denominator
    squared_deviations = success_total * (sample_size - success_total) / sample_size
    margin = _Z_SCORE_95 * math.sqrt(squared_deviations + _Z_SCORE_95**2 / 4) / denominator
    return max(round(centre - margin, 4), 0.0), min(round(centre + margin, 4), 1.0)


def compute_difference_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Return the 95% Bonett-Price interval of the mean of paired `differences`, each in [-1, 1].

    One added observation at each extreme keeps the interval wide when the sample is small or constant.
    """
    sample = [*differences, -1.0, 1.0]
    centre = fmean(sample)
    margin = _Z_SCORE_95 * math.sqrt(sum((value - centre) ** 2 for value in sample)) / len(sample)
    return max(round(centre - margin, 4), -1.0), min(round(centre + margin, 4), 1.0)


def compute_sign_flip_p_value(differences: Sequence[int]) -> float:
    """Return the exact one-sided p-value of the paired permutation test on `differences`.

    It is the probability that their sum is at least as high as observed if each sign is random.
    """
    observed_loss = -sum(difference for difference in differences if difference < 0)
    counts = [1] + [0] * observed_loss  # the number of sign assignments, indexed by the total of their negative terms
    magnitudes = [abs(difference) for difference in differences if difference]
    for magnitude in magnitudes:
        counts[magnitude:] = map(add, counts[magnitude:], counts[:-magnitude], strict=True)
    return sum(counts) / (1 << len(magnitudes))
