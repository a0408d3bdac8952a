import time


def until(condition, what=None, within=90):
    """Gives the first true value of `condition()`."""
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {within} s for {what or condition}"
        time.sleep(0.02)
    return value
