"""Records this version's injector, its HTTP API and its files: `python tests/upgrades/record_injector.py`."""

import asyncio
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import releases
from support.release_injector import converse

if __name__ == "__main__":
    release = releases.folder_to_record("injector-api.json")
    with releases.neutral_folder("injector") as home:
        exchanges, files = asyncio.run(converse(home))
    releases.write(release / "injector-api.json", exchanges)
    releases.write(release / "injector-files.json", files)
