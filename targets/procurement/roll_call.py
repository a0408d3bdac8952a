"""A process's line to the monitor, which says when the stores are ready, and counts what it is told."""

import asyncio

from drillyard.targets.procurement.settings import address


class RollCall:
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, name: str) -> None:
        self._name = name

    async def join(self, condition: str = "fresh") -> bool:
        """True if the whole mesh is starting, and not just this process."""
        while True:
            try:
                self._reader, self._writer = await asyncio.open_connection(*address("roll_call"))
                self.say(f"{self._name} {condition}")
                return await self._reader.readuntil() == b"reset\n"
            except (OSError, asyncio.IncompleteReadError):
                await asyncio.sleep(0.2)

    async def stay(self) -> None:
        """Reports the process as up, also to a monitor that has been restarted."""
        while True:
            self.say("up")
            await asyncio.gather(self._reader.read(), return_exceptions=True)
            self._writer.close()
            await self.join("running")

    def say(self, word: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(f"{word}\n".encode())
