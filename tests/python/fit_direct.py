"""Prints lowering-rules/src/samplers/direct/fits.rs, the fixed approximations of `method=direct`.

The committed numbers are part of the format. This script records how they were found: by Lawson's
iteration towards the least greatest error, measured against what the method allows.
"""

import numpy as np
from scipy import special

RNG = np.random.default_rng(0)
# A word's fraction comes no nearer to 0 or 1 than the probability of this many deviations.
REACH = 6.4


def allowed(z, absolute=1e-6, relative=0.004):
    """The error in z that moves the distribution function, or a tail, by this much."""
    tail, density = special.ndtr(-abs(z)), np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.minimum(absolute, tail * relative * np.clip(5e-9 / tail, 1, 10)) / density


def crowded(count):
    """Random points of (0, 1) that crowd at both ends, as Chebyshev's do."""
    return np.sin(np.pi / 2 * RNG.random(count)) ** 2


def fit(variables, powers, y, tolerance):
    """The coefficient of each product of powers, and the greatest error over the tolerance."""
    terms = [np.prod([x**n for x, n in zip(variables, it, strict=True)], 0) for it in powers]
    terms = np.stack(terms, 1)
    scales, weights, best = abs(terms).max(0), np.ones(len(y)), (np.inf, None)
    terms, y = terms / scales / tolerance[:, None], y / tolerance
    for _ in range(40):
        found = np.linalg.lstsq(terms * weights[:, None] ** 0.5, y * weights**0.5)[0]
        errors = abs(terms @ found - y)
        best = min(best, (errors.max(), found / scales), key=lambda it: it[0])
        weights *= errors + 0.05 * errors.max()
        weights /= weights.mean()
    return dict(zip(powers, best[1], strict=True)), best[0]


def normal():
    p = np.exp(-((4.72 * crowded(2000)) ** 2)) * (0.5 - 1e-9)
    z, r = -special.ndtri(p), np.sqrt(3 - np.log(4 * p * (1 - p))) - 2
    return fit([r], [(n,) for n in range(11)], z / (0.5 - p), allowed(z, 2e-7, 5e-4) / (0.5 - p))


def straightened(is_inverse, scale):
    """The slope is what is fitted, since the sampler needs short steps to their relative precision."""
    z, shift = 4 / crowded(1000) - 4, 9 / 8
    scaled_tail = special.erfcx(z / np.sqrt(2))
    r = np.sqrt(shift**2 + z * z - 2 * np.log(scaled_tail)) - shift
    slope = np.sqrt(2 / np.pi) / scaled_tail / (r + shift)
    x, slope = (r, 1 / slope) if is_inverse else (z, slope)
    # Far out, a sample is so near its bound that rounding hides most of the error.
    tolerance, chain = 1.5e-7 * (1 + z + z * z / 2) * slope, scale / (x + scale) ** 2
    powers = [(n,) for n in range(8)]
    found, error = fit([x / (x + scale)], powers, (slope - 1) / chain, tolerance / chain)
    return {(n,): it / (n + 1) for (n,), it in found.items()}, error


def over_argument(function, low, high, terms):
    x = low + (high - low) * crowded(500)
    y = function(x) / x
    return fit([x], [(n,) for n in range(terms)], y, 2.5e-7 * abs(y))


def gamma():
    alpha, z = np.minimum(1 / crowded(12000), 1e6), REACH * (2 * crowded(12000) - 1)

    def log_ratio(z):
        lower = special.gammaincinv(alpha, special.ndtr(z))
        return np.log(np.where(z < 0, lower, special.gammainccinv(alpha, special.ndtr(-z))) / alpha)

    y, degrees = log_ratio(z), (15, 13, 11, 7, 3)
    powers = [(i, j) for j, degree in enumerate(degrees) for i in range(j == 0, degree + 1)]
    slope = (log_ratio(z + 1e-3) - y) / 1e-3
    return fit([z / alpha**0.5, 1 / alpha], powers, y, allowed(z) * slope)


def count(degrees, is_binomial):
    """The real k at which P(count < k) is the probability below z."""
    size = 14000 if is_binomial else 5000
    variance = np.minimum(6 / crowded(size), 1e5)
    p = np.maximum(crowded(size) / 2, 1e-5) * is_binomial
    mean = variance / (1 - p)
    n = mean / p if is_binomial else np.inf

    def deviate(k):
        if is_binomial:
            below, above = special.betaincc(k, n - k + 1, p), special.betainc(k, n - k + 1, p)
        else:
            below, above = special.gammaincc(k, mean), special.gammainc(k, mean)
        return np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))

    wanted, k, top = REACH * (2 * crowded(size) - 1), np.ones(size), np.minimum(n, 3 * mean + 60)
    for _ in range(20):
        is_past = deviate(middle := (k + top) / 2) > wanted
        k, top = np.where(is_past, k, middle), np.where(is_past, middle, top)
    z = deviate(k)
    slope = 1e-4 / (z - deviate(k - 1e-4))
    powers = [
        (i, j, n)
        for j, (degree, in_p) in enumerate(degrees)
        for i in range(j == 0, degree + 1)
        for n in range(min(in_p, i + 2 * j - 1) + 1)
    ]
    variables = [z / variance**0.5, 1 / variance, p]
    return fit(variables, powers, (k - mean) / variance, allowed(z) * slope / variance)


def nested(coefficients):
    """A Rust slice for each power of the first variable, and so on inwards."""
    if () in coefficients:
        return np.format_float_scientific(np.float32(coefficients[()]), trim="0")
    rank = len(next(iter(coefficients)))
    rows = [
        {powers[1:]: it for powers, it in coefficients.items() if powers[0] == power}
        for power in range(max(coefficients)[0] + 1)
    ]
    return f"&[{', '.join(nested(row or {(0,) * (rank - 1): 0}) for row in rows)}]"


FITS = {
    "NORMAL": ("z / (1/2 - p), where z has the tail p, in √(3 - ln(4p (1 - p))) - 2.", normal),
    "STRAIGHTENED": (
        "(r - z) / s, where z >= 0 has the tail e^-(9r/8 + r²/2) / 2, in s = z / (z + 4.5).",
        lambda: straightened(False, 4.5),
    ),
    "UNSTRAIGHTENED": (
        "(z - r) / s for the same, in s = r / (r + 3).",
        lambda: straightened(True, 3),
    ),
    "GAMMA": ("ln(x / α) for Gamma's quantile x, from α = 1 on, in z / √α and 1 / α.", gamma),
    "POISSON": (
        "(k - mean) / v for a count k, from a variance v of 6 on, in z / √v and 1 / v.",
        lambda: count([(10, 0), (8, 0), (4, 0), (2, 0)], False),
    ),
    "BINOMIAL": (
        "The same, also in p up to 1/2.",
        lambda: count([(10, 4), (8, 4), (4, 3), (2, 2)], True),
    ),
    "EXP2": (
        "(2^x - 1) / x, for x from -1/2 to 1/2.",
        lambda: over_argument(lambda x: np.expm1(x * np.log(2)), -0.5, 0.5, 6),
    ),
    "LOG": (
        "-ln(1 - x) / x, for 1 - x from √½ to √2.",
        lambda: over_argument(lambda x: -np.log1p(-x), 1 - 2**0.5, 1 - 0.5**0.5, 8),
    ),
}

if __name__ == "__main__":
    print(
        "//! Polynomials that tests/python/fit_direct.py has fitted. They are part of the format."
    )
    print("//! z is the normal deviate of the same probability, and the constant term comes first.")
    for name, (meaning, make) in FITS.items():
        coefficients, error = make()
        if name == "POISSON":
            coefficients = {powers[:2]: it for powers, it in coefficients.items()}
        rank = len(next(iter(coefficients)))
        body = nested(coefficients)[2:-1].replace(
            "], &[" if rank == 2 else "]], &[", "]" * (rank - 1) + ",\n    &["
        )
        print(
            f"\n/// {meaning}\n/// Its error is {error:.2f} of what the script allows.\n#[rustfmt::skip]"
        )
        print(f"pub const {name}: {'&[' * rank}f64{']' * rank} = &[\n    {body},\n];")
