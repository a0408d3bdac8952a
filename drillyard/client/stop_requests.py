"""How a caller asks for the run that it is starting or following to be stopped."""

import asyncio


class StopRequests:
    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self.skip_rollback_wait = asyncio.Event()
        """Set by a caller that will not wait for the rollback, as with a second Ctrl-C."""
        self._task = asyncio.current_task()

    def defer_cancellation(self) -> None:
        """Call before a run may start. From then on `request` cancels nothing, so that the rollback is waited for."""
        self._task = None

    def request(self) -> None:
        """Until a run may have started, this also cancels the task that made this object."""
        self.requested.set()
        if self._task:
            self._task.cancel()
