"""How busy this machine is."""

import psutil


def busy_seconds() -> float:
    """The processor time that has been used since the machine started, for each core."""
    times = psutil.cpu_times()
    return float(times.user + times.system) / (psutil.cpu_count() or 1)
