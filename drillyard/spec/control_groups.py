"""Which jobs a fault with `jobs: 50%` takes. The injector and the judge must agree, so it follows from the job."""

from fractions import Fraction
from functools import cache
from typing import Any

_PRIME = 2**31 - 1


@cache
def _ratio(share: float) -> tuple[int, int]:
    return Fraction(share).limit_denominator(1000).as_integer_ratio()


def is_treated(index: Any, share: float, seed: int) -> Any:
    """`index` is a job's index, or an array of them.

    Jobs are split within each small block, so both groups meet the same drift. Each block is split differently, so a
    system that deals jobs to its workers in turn does not give each group its own workers.
    """
    taken, size = _ratio(share)
    mixed = (index // size + seed % _PRIME) * 48271 % _PRIME
    shift = (mixed * mixed % _PRIME) * 69621 % _PRIME // 16
    return (index + shift) * taken % size < taken
