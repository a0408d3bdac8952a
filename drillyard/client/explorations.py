"""Builds the request for an exploration, and writes a drill file for each of its findings."""

import io
import json
import os
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML

from drillyard.client.session import RETRY_OUTAGE_FOR
from drillyard.client.submissions import Submission
from drillyard.errors import Invalid
from drillyard.evidence.store import Store
from drillyard.explore.levels import SCALES, at_level
from drillyard.explore.policy import refuse_production
from drillyard.explore.rounds import CLEAN_JOBS, LEARNED_DEADLINE
from drillyard.loading.files import load_target
from drillyard.records.evidence import Opened
from drillyard.records.exploration import Exploration, Search
from drillyard.records.result import Result
from drillyard.spec import validation
from drillyard.spec.drill import MAX_RATE, Drill, Exploring
from drillyard.spec.messages import nearest
from drillyard.spec.protocols import PROTOCOLS, protocols_with
from drillyard.spec.target import Target
from drillyard.spec.units import format_duration, parse_dollars, parse_duration
from drillyard.stack.connections import retry_unavailable
from drillyard.system import files


def read(
    target: str,
    drill: str | None,
    vary: str | None,
    budget: str,
    overrides: Sequence[str],
    start: Exploring | None = None,
) -> Submission:
    """With `drill` and `vary`, it searches for that drill's breaking point. Otherwise it tries every write."""
    exploration = Exploration.model_validate({"budget": format_duration(duration("--budget", budget))})
    for override in overrides:
        if override.startswith("target.") or (not drill and override.startswith("stages")):
            raise Invalid(
                f"--set {override.partition('=')[0]}: the drills that explore writes could not repeat that change. "
                "Make it in the target file, or in a drill that you give with --drill."
            )
    refuse_production(declared := load_target(target))
    command = ["explore", target, "--budget", budget]
    if drill and vary:
        submission, search = Submission.read(drill, target, overrides), _search(vary)
        if not isinstance(submission.subject, Drill):
            raise Invalid(f"--drill: {drill} is a suite. Give a single drill to search for its breaking point.")
        for level in (search.mild, search.harsh):
            extreme = at_level(submission.subject, search.setting, level)
            validation.check(extreme, declared)
            replace(submission, subject=extreme).admit()
        exploration = exploration.model_copy(update={"search": search})
        command += ["--drill", drill, "--vary", vary]
    else:
        with tempfile.TemporaryDirectory() as folder:
            pattern = Path(folder, "explore.json")
            pattern.write_text(json.dumps(_pattern(declared, start or beginning(live=False))))
            submission = Submission.read(str(pattern), target, overrides)
        if submission.request().drills[0].load == "none":
            raise Invalid("--set load: explore tries its faults on jobs, so it needs a load")
        submission.admit()
    # What follows `run DRILL --target TARGET` are the overrides, with their secrets masked.
    words = [os.fsencode(word).decode(errors="replace") for word in command]
    return replace(submission, command=[*words, *submission.command[4:]], exploration=exploration)


def duration(option: str, text: str) -> float:
    with suppress(ValueError):
        if (seconds := parse_duration(text)) > 0:
            return seconds
    raise Invalid(f"{option}: {text!r} is not a duration above zero, such as 90s or 10m")


def check_dollars(option: str, text: str) -> None:
    with suppress(ValueError):
        if parse_dollars(text) > 0:
            return
    raise Invalid(f"{option}: {text!r} is not an amount above zero. Write it in single quotes, as in {option} '$2'.")


def caps_in(max_spend: str | None, overrides: Sequence[str]) -> dict[str, str]:
    """The fields of `load` that cap the calls to models."""
    settings = dict(it.removeprefix("load.").partition("=")[::2] for it in overrides if it.startswith("load.max_"))
    given = {"max_spend": max_spend or "", **settings}
    return {name: given[name] for name in ("max_spend", "max_tokens", "max_model_calls") if given.get(name)}


def _search(text: str) -> Search:
    name, _, span = text.partition("=")
    setting = next((known for known in SCALES if known == name), None)
    if setting is None:
        raise Invalid(f"--vary: {name!r} is not a setting that explore can vary{nearest(name, list(SCALES))}")
    try:
        mild, harsh = sorted(map(SCALES[setting].parse, span.split("..")), reverse=SCALES[setting].less_is_harsher)
        if mild != harsh:
            return Search(setting=setting, mild=mild, harsh=harsh)
    except ValueError:
        pass
    raise Invalid(
        f"--vary: {text} is not a range. Give two different levels above zero, with their units, as in delay=50ms..2s."
    )


def beginning(*, live: bool) -> Exploring:
    """What an exploration's drills share. Unless it is `live`, they reuse the replies of its models."""
    return Exploring(role="watch", recording=None if live else uuid.uuid4().hex)


def _pattern(target: Target, start: Exploring) -> dict[str, object]:
    """What every drill of the exploration starts from. Its rate is a cap, and `--set` can change any of it."""
    links = [name for name, link in target.links.items() if PROTOCOLS[link.protocol].reads_messages]
    if not links or not target.job:
        missing = "a `job`" if links else f"a link whose protocol is {protocols_with(lambda each: each.reads_messages)}"
        raise Invalid(f"target {target.name} needs {missing}. Without it, explore cannot see what the system writes.")
    return {
        "name": "explore",
        "target": target.name,
        "load": {"jobs": CLEAN_JOBS, "rate": f"{MAX_RATE}/s", "deadline": format_duration(LEARNED_DEADLINE)},
        "stages": [],
        "exploring": start.model_dump(mode="json", exclude_defaults=True),
    }


@dataclass(frozen=True)
class SavedDrill:
    run_id: str
    """The run that confirmed the finding."""
    path: Path | None = None
    error: OSError | None = None


@dataclass(frozen=True)
class FindingsFolder:
    """Where the drills that reproduce an exploration's findings are written."""

    folder: Path
    target: str
    """The target's file or built-in name, as the user gave it."""

    def check_writable(self) -> None:
        nearest_existing = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest_existing.is_dir() or not os.access(nearest_existing, os.W_OK):
            raise Invalid(f"--out: {nearest_existing} is not a folder that can be written to")

    async def write(self, store: Store, result: Result) -> list[SavedDrill]:
        """Each file is the drill of the run that confirmed its finding, as that run's evidence has it."""
        saved = []
        for run_id in dict.fromkeys(finding.run_id for finding in result.findings if finding.run_id):
            history = await retry_unavailable(partial(store.history, run_id), RETRY_OUTAGE_FOR)
            try:
                saved.append(SavedDrill(run_id, path=self._save(history.opened)))
            except OSError as error:
                saved.append(SavedDrill(run_id, error=error))
        return saved

    def _save(self, opened: Opened) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        target = self.target
        if os.path.isfile(target):
            # Only the folders are resolved, since paths in a target file start from where the file is named.
            named = Path(target).parent.resolve() / Path(target).name
            target = os.path.relpath(named, self.folder.resolve())
        text = io.StringIO()
        text.write(f"# Found by `drillyard explore`, and confirmed by run {opened.run_id} with --seed {opened.seed}.\n")
        content = opened.drill.model_dump(mode="json", exclude_defaults=True, exclude={"exploring"})
        YAML().dump(content | {"target": target}, text)
        return files.write_beside(self.folder / f"{opened.drill.name}.yaml", text.getvalue())
