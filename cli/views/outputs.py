"""Where a result goes: the terminal, and the files that a CI job keeps."""

from dataclasses import dataclass
from pathlib import Path

from drillyard.cli import arguments
from drillyard.cli.views.results import print_result
from drillyard.errors import Invalid, Unavailable
from drillyard.evidence.store import Store
from drillyard.records.result import Result
from drillyard.report.junit import junit
from drillyard.report.markdown import summary
from drillyard.system.terminal import print_err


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
        """Finds a bad path before the drill runs, and not after it."""
        for path in self.files:
            arguments.prepare_output(path)
        if self.report:
            from drillyard.report.files import check_path

            check_path(self.report)

    async def deliver(self, result: Result, store: Store) -> int:
        """Returns the exit code. If a file cannot be written, a pass becomes 3, and any other code is kept."""
        try:
            await self._write(result, store)
            code = result.exit_code
        except (OSError, Invalid, Unavailable) as error:
            print_err(f"drillyard: could not write an output file: {error}")
            code = result.exit_code or 3
        try:
            print_result(result, self.as_json)
        except BrokenPipeError:
            print_err(f"drillyard: stdout is closed. To see the result, run `drillyard show {result.run_id}`.")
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
            print_err(f"Report: {self.report}")
