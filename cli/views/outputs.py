"""Where a result goes: the terminal, and the files that a CI job keeps."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from drillyard.errors import Invalid, Unavailable
from drillyard.evidence.store import Store
from drillyard.records.result import Result
from drillyard.report import text
from drillyard.report.junit import junit
from drillyard.report.markdown import summary
from drillyard.system.terminal import say, show


def show_json(value: BaseModel | Iterable[BaseModel] | dict[str, bool]) -> None:
    if isinstance(value, BaseModel):
        plain: object = value.model_dump(mode="json")
    else:
        plain = value if isinstance(value, dict) else [item.model_dump(mode="json") for item in value]
    print(json.dumps(plain, indent=2), flush=True)


def show_result(result: Result, as_json: bool) -> None:
    if as_json:
        show_json(result)
    else:
        show(text.lines(result))


@dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    junit: Path | None = None
    summary: Path | None = None
    report: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.junit, self.summary, self.report) if path]

    def prepare(self) -> None:
        """Finds a bad path before the drill has been sat through."""
        for path in self.files:
            if path.is_dir():
                raise Invalid(f"{path} is a folder, where a file's name is needed")
            path.parent.mkdir(parents=True, exist_ok=True)
        if self.report:
            from drillyard.report.files import check_path

            check_path(self.report)

    async def deliver(self, result: Result, store: Store) -> int:
        """Returns the exit code. A file that cannot be written spoils a pass, and hides nothing worse."""
        try:
            await self._write(result, store)
            code = result.exit_code
        except (OSError, Invalid, Unavailable) as error:
            say(f"drillyard: a file was not written: {error}")
            code = result.exit_code or 3
        try:
            show_result(result, self.as_json)
        except BrokenPipeError:
            say(f"drillyard: stdout is closed; `drillyard show {result.run_id}` prints the result")
        return code

    async def _write(self, result: Result, store: Store) -> None:
        if self.junit:
            self.junit.write_text(junit(result), encoding="utf-8")
        if self.summary:
            with self.summary.open("a", encoding="utf-8") as page:
                page.write(summary(result) + "\n")
        if self.report:
            from drillyard.client.reports import write_report

            await write_report(store, result, self.report)
            say(f"Report: {self.report}")
