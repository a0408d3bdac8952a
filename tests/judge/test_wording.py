import pytest

from drillyard.judge.wording import amount


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (6e-9, "under 0.0001%"),
        (1 / 1_000_000, "0.0001%"),
        (0.8421, "84.2%"),
        (0.9996, "99.96%"),
        (999_999 / 1_000_000, "99.9999%"),
        (1 - 6e-9, "over 99.9999%"),
        (1, "100%"),
    ],
)
def test_a_share_has_no_exponent_and_is_never_rounded_to_none_or_all(share, text):
    assert amount(share, "share") == text
