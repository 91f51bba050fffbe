"""Chooses the 8-bit range that loses least: a narrower one rounds more finely, and clips the rarest values."""

import numpy as np

# The mean square of a rounding error, in squared steps.
ERROR_POWER = 1 / 12
STEPS = 255
# Clipping errs in one direction, and where a feature is strongest. So it harms more than rounding of the same power.
CLIPPING_WEIGHT = 4.0
# How much of each side of the full range may be kept.
SHARES = np.linspace(1.0, 0.2, 33)
BINS = 256


def best_range(picked: np.ndarray, count: float, lows: np.ndarray, highs: np.ndarray) -> tuple[float, float]:
    """`picked` stands for all `count` values of a tensor. `lows` and `highs` are each sample's extremes."""
    low = min(float(lows.min()), 0.0)
    high = max(float(highs.max()), 0.0)
    weight = count / picked.size
    clipping = clipping_errors(-picked, weight, -lows)[:, None] + clipping_errors(picked, weight, highs)
    steps = (SHARES * high - SHARES[:, None] * low) / STEPS
    # Zero is always exact.
    rounding = np.count_nonzero(picked) * weight * steps**2 * ERROR_POWER
    below, above = np.unravel_index((CLIPPING_WEIGHT * clipping + rounding).argmin(), steps.shape)
    return max(float(lows.min()), float(SHARES[below]) * low), min(float(highs.max()), float(SHARES[above]) * high)


def clipping_errors(picked: np.ndarray, weight: float, highs: np.ndarray) -> np.ndarray:
    """The sum of squared errors above zero, for each of `SHARES`. `highs` show the outliers that weren't picked."""
    peak = float(highs.max())
    if peak <= 0:
        return np.zeros(SHARES.size)
    tail = picked[picked > SHARES[-1] * peak]
    counts = np.bincount(np.round(tail / peak * BINS).astype(np.intp), minlength=BINS + 1)
    values = np.concatenate([np.arange(counts.size) / BINS * peak, highs])
    weights = np.concatenate([counts * weight, np.ones(highs.size)])
    errors: np.ndarray = np.maximum(values - SHARES[:, None] * peak, 0) ** 2 @ weights
    return errors
