"""`explore`: reading what is asked, and writing a drill file for each finding."""

import asyncio
import io
import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from ruamel.yaml import YAML

from drillyard.cli.views.outputs import Outputs
from drillyard.client import starting
from drillyard.client.following import follow
from drillyard.client.runs import new_run_id
from drillyard.client.session import session
from drillyard.client.stop_requests import stop_requests
from drillyard.client.submissions import Order
from drillyard.errors import Invalid
from drillyard.evidence.store import Store
from drillyard.explore.cases import confined
from drillyard.explore.levels import SCALES, at_level
from drillyard.explore.policy import refuse_production
from drillyard.loading.files import load_target
from drillyard.records.evidence import Opened
from drillyard.records.exploration import Exploration, Search
from drillyard.records.result import Result
from drillyard.spec import validation
from drillyard.spec.drill import Drill
from drillyard.spec.faults import Latency
from drillyard.spec.messages import nearest
from drillyard.spec.target import Target
from drillyard.spec.units import format_duration, parse_duration
from drillyard.stack.connections import patiently
from drillyard.system.terminal import say
from drillyard.workflows.options import check_run_id

_WATCH = 3.0


def read(
    target: str, drill: str | None, vary: str | None, budget: str, overrides: Sequence[str]
) -> tuple[Order, Exploration]:
    try:
        exploration = Exploration.model_validate({"budget": format_duration(parse_duration(budget))})
    except ValueError:
        raise Invalid(f"--budget: {budget!r} is not a duration above zero, such as 90s or 10m") from None
    for override in overrides:
        if override.startswith("target.") or (not drill and override.startswith("stages")):
            raise Invalid(f"--set {override.partition('=')[0]}: the drills that explore writes could not repeat that")
    refuse_production(declared := load_target(target))
    command = ["explore", target, "--budget", budget]
    if drill and vary:
        order, search = Order.read(drill, target, overrides), _search(vary)
        if not isinstance(order.subject, Drill):
            raise Invalid(f"--drill: {drill} is a suite, and a search needs one drill")
        for level in (search.mild, search.harsh):
            extreme = at_level(order.subject, search.setting, level)
            validation.check(extreme, declared)
            replace(order, subject=extreme).admit()
        exploration = exploration.model_copy(update={"search": search})
        command += ["--drill", drill, "--vary", vary]
    else:
        with tempfile.TemporaryDirectory() as folder:
            pattern = Path(folder, "explore.json")
            pattern.write_text(json.dumps(_watching_drill(declared)))
            order = Order.read(str(pattern), target, overrides)
        order.admit()
    # What follows `run DRILL --target TARGET` are the overrides, with their secrets masked.
    words = [os.fsencode(word).decode(errors="replace") for word in command]
    return replace(order, command=[*words, *order.command[4:]]), exploration


def _search(text: str) -> Search:
    name, _, span = text.partition("=")
    setting = next((known for known in SCALES if known == name), None)
    if setting is None:
        raise Invalid(f"--vary: {name!r} cannot be searched{nearest(name, list(SCALES))}")
    try:
        mild, harsh = sorted(map(SCALES[setting].parse, span.split("..")), reverse=SCALES[setting].less_is_harsher)
        if mild != harsh:
            return Search(setting=setting, mild=mild, harsh=harsh)
    except ValueError:
        pass
    raise Invalid(f"--vary: write two different levels above zero, with their units, as in delay=50ms..2s, not {text}")


def _watching_drill(target: Target) -> dict[str, object]:
    """The first drill, which learns the writes. A drill needs a fault, so it delays one request by a millisecond."""
    links = [name for name, link in target.links.items() if link.protocol != "tcp"]
    if not links or not target.job:
        lack = "a `job`" if links else "a link whose protocol is http, nats or postgres"
        raise Invalid(f"target {target.name} needs {lack}, for explore to see its writes")
    link = max(links, key=lambda name: confined(target, name)["tenant"] is not None)
    slight = Latency.model_validate({"kind": "latency", "link": link, "delay": "1ms", "max_hits": 1})
    fault = slight.model_copy(update=confined(target, link)).model_dump(mode="json", exclude_defaults=True)
    duration = format_duration(min(_WATCH, target.limits.fault_duration or _WATCH))
    return {
        "name": "explore",
        "target": target.name,
        "load": {"rate": "3/s", "deadline": "10s"},
        "baseline": "2s",
        "window": "1s",
        "recover_within": "30s",
        "stages": [{"name": "watch", "duration": duration, "faults": [fault]}],
    }


@dataclass(frozen=True)
class Findings:
    folder: Path
    target: str
    """As the command line named it."""

    def prepare(self) -> None:
        nearest_existing = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest_existing.is_dir() or not os.access(nearest_existing, os.W_OK):
            raise Invalid(f"--out: {nearest_existing} is not a folder that can be written to")

    async def write(self, store: Store, result: Result) -> None:
        """Each file is the drill of the run that confirmed its finding, as that run's evidence has it."""
        for run_id in dict.fromkeys(finding.run_id for finding in result.findings if finding.run_id):
            opened = (await store.history(run_id)).opened
            try:
                say(f"Drill that reproduces run {run_id}: {self._save(opened)}")
            except OSError as error:
                say(f"drillyard: the drill of run {run_id} was not written: {error}")

    def _save(self, opened: Opened) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        target = self.target
        if os.path.isfile(target):
            # Only the folders are resolved, since paths in a target file start from where the file is named.
            named = Path(target).parent.resolve() / Path(target).name
            target = os.path.relpath(named, self.folder.resolve())
        text = io.StringIO()
        text.write(f"# Found by `drillyard explore`, and confirmed by run {opened.run_id} with --seed {opened.seed}.\n")
        YAML().dump(opened.drill.model_dump(mode="json", exclude_defaults=True) | {"target": target}, text)
        # A file that is there already may have been edited, and is never replaced.
        paths = (self.folder / f"{opened.drill.name}{f'-{number}' * (number > 1)}.yaml" for number in count(1))
        path = next(it for it in paths if not it.exists() or it.read_bytes() == text.getvalue().encode())
        path.write_text(text.getvalue(), encoding="utf-8")
        return path


def explore(order: Order, exploration: Exploration, run_id: str | None, findings: Findings, outputs: Outputs) -> int:
    request = order.request().model_copy(update={"exploration": exploration})
    chosen = check_run_id(run_id or new_run_id())
    findings.prepare()
    outputs.prepare()

    async def run() -> int:
        async with stop_requests() as asked, session(say=say) as place:
            await place.register(order.subject)
            asked.hold()
            await patiently(lambda: place.runs.start(request, chosen), starting.OUTAGE_PATIENCE)
            result = await follow(place, chosen, asked)
            for case in result.coverage:
                say(f"{case.outcome.replace('_', ' '):11}  {case.case}{f': {case.note}' if case.note else ''}")
            await patiently(lambda: findings.write(place.store, result), starting.OUTAGE_PATIENCE)
            return await outputs.deliver(result, place.store)

    return asyncio.run(run())
