"""Numbers as people read them."""

from drillyard.spec.checks import Unit


def amount(value: float, unit: Unit) -> str:
    if unit == "share":
        # 99.96% must not read as 100%.
        return f"{value * 100:.{3 if value < 0.9995 else 8}g}%"
    return seconds(value) if unit == "seconds" else f"{value:,.3f}".rstrip("0").rstrip(".")


def seconds(value: float) -> str:
    if 0 < abs(value) < 0.9995:
        return f"{value * 1000:.3g} ms"
    return f"{value:.3g} s" if abs(value) < 100 else f"{value:,.0f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
