"""The statistics behind a diff, against known values."""

from math import log

import pytest

from profstubs.trace.analyse import inference


@pytest.mark.parametrize(
    ("t", "degrees", "p"),  # From SciPy 1.17.
    [
        (0.5, 1, 0.7048327646991335),
        (2, 3, 0.13932596855884305),
        (1.7, 1000, 0.0894418869592401),
        (4.5, 10, 0.0011431050868040656),
        (30, 8, 1.653525675178976e-09),
    ],
)
def test_students_distribution(t, degrees, p):
    assert inference.p_value(-t, degrees) == pytest.approx(p, rel=1e-9)
    assert inference.critical_t(p, degrees) == pytest.approx(t)


def test_with_no_covariate_and_no_prior_it_is_students_test():
    sides = [100, 120, 90, 111, 104], [130, 151, 128, 160]
    fit = inference.Fit(*([(0, log(value)) for value in values] for values in sides))
    assert fit.estimate([], 1).p == pytest.approx(0.004332669522052223)  # SciPy's ttest_ind.


@pytest.mark.parametrize(
    ("values", "weights", "middle"),
    [
        ([0, 0.1, 5], [3, 1, 1], 0.025),
        ([9, 1, 2], [1, 1, 1], 2),
        ([-4, 1], [3, 3], 1),
        ([1, 2, 9], [1, 1, 3], 9),
    ],
)
def test_the_robust_mean(values, weights, middle):
    assert inference.robust_mean(values, weights) == pytest.approx(middle)


def test_holms_correction():
    assert inference.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
