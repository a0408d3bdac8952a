"""Which cases to try: first from the clean jobs, then from what each caller did under a fault."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from drillyard.explore.cases import MOST_TRIES, SHORT_SILENCE, Case, Cases
from drillyard.explore.clean import Clean
from drillyard.explore.model_cases import ModelCases
from drillyard.explore.sites import Site, sites_of
from drillyard.explore.trials import Trial
from drillyard.judge.history.calls import Operation
from drillyard.spec.target import Target

MOST_SITES = 200
_MOST_NEW_OPERATIONS = 30
_MOST_PAIRS = 40
_LONG_SILENCE = 35.0
"""It outlasts the commonest timeout, which is 30 s."""


class Learner:
    def __init__(self, clean: Clean, target: Target, deadline: float) -> None:
        self._clean, self._target, self._deadline = clean, target, deadline
        self._sites = sorted(clean.sites, key=self._safety)[:MOST_SITES]
        self._known: set[Operation] = {operation for counts in clean.counts.values() for operation in counts}
        self._new_operations = self._pairs = 0
        self._silent_links: set[str] = set()
        self._held: list[Case] = []
        self._stalled: set[tuple[str, str, bool]] = set()
        self._looped: set[tuple[str, str]] = set()

    def first_cases(self) -> Iterator[Case]:
        """The riskiest first. Each round of slow jobs costs a long wait, so for them nothing is left to a later one."""
        deployed: set[str | None] = set()
        for site in self._sites:
            if site.use:
                yield from self._of_a_model(site)
                continue
            cases = Cases(site, self._target)
            yield from cases.first()
            if site.is_housekeeping:
                continue
            if site.write and site.process in self._target.processes.keys() - deployed:
                deployed.add(site.process)
                yield cases.deploy()
            if cases.can_stay_silent and self._wants_silence(site):
                yield cases.silence(_LONG_SILENCE if self._clean.slow else SHORT_SILENCE, self._deadline)
            if self._clean.mostly_waits and site.external:
                yield from cases.lasting()

    def cases_after(self, trial: Trial, *, held: bool) -> Iterator[Case]:
        """`trial` hit its call. Cases that were given before may be given again."""
        case, site = trial.case, trial.case.site
        if case.after or site.use or site.is_housekeeping:
            yield from self._at_new_calls(trial) if held and not case.after else ()
            return
        cases, tries = Cases(site, self._target), trial.calls_of_the_site
        retried = len(tries) + site.place - 1 > self._clean.counts[site.entry][site.operation]
        if retried and case.failure in ("lost reply", "error"):
            wanted = "every reply lost" if case.failure == "lost reply" else "every try refused"
            yield from (lasting for lasting in cases.lasting() if lasting.failure == wanted)
            if case.failure == "lost reply" and site.write and cases.can_refuse:
                yield cases.retries_refused()
        if retried and case.failure == "error after":
            yield cases.every_answer_an_error()
        if case.failure == "every try refused" and 1 < (burst := _first_burst(trial)) < MOST_TRIES:
            yield cases.retries_exhausted(burst)
        if case.failure in ("silence", "long silence") and tries:
            call = tries[0][1]
            # A job that is ended at its deadline closes its connections too.
            if call.gave_up_at and trial.outcome != "timeout":
                yield cases.late_answer(call.gave_up_at - call.at)
            elif case.failure == "silence" and self._deadline > SHORT_SILENCE:
                yield cases.silence(_LONG_SILENCE, self._deadline)
        if held:
            yield from self._at_new_calls(trial)
            yield from self._pairs_with(case)

    def _of_a_model(self, site: Site) -> Iterator[Case]:
        """Timeouts and limits on turns are set for a client, so one turn of each model is enough for those."""
        assert site.use
        cases, client = ModelCases(site, self._target), (site.operation.link, site.use.model)
        yield from cases.first()
        if (*client, site.use.streamed) not in self._stalled:
            self._stalled.add((*client, site.use.streamed))
            yield cases.stall(self._deadline)
        if site.use.asks_for and client not in self._looped:
            self._looped.add(client)
            yield cases.loop()

    def _wants_silence(self, site: Site) -> bool:
        """A database's timeout is set for a client and not for each call, so one call of each link is enough."""
        first = site.operation.link not in self._silent_links
        self._silent_links.add(site.operation.link)
        return first or site.external

    def _at_new_calls(self, trial: Trial) -> Iterator[Case]:
        """Fallbacks and compensations, which no clean job makes."""
        calls = [(operation, call) for operation, call in trial.calls if call.guessed <= trial.case.site.guessed]
        for site in sites_of(calls, trial.case.site.entry, self._target):
            if self._is_new(site) and self._new_operations < _MOST_NEW_OPERATIONS:
                self._known.add(site.operation)
                self._new_operations += 1
                cases = (ModelCases if site.use else Cases)(site, self._target).plain()
                yield from (it.following(trial.case, optional=False) for it in cases)

    def _is_new(self, site: Site) -> bool:
        """One more turn of the same model is nothing new. A fallback model is."""
        link, model = site.operation.link, site.operation.match.model
        if site.use:
            return not any(known.link == link and known.match.model == model for known in self._known)
        return site.operation not in self._known and not site.is_housekeeping

    def _pairs_with(self, case: Case) -> Iterator[Case]:
        """Of plain faults that each held, at two calls that leave the system."""
        if case.failure not in ("lost reply", "error") or not case.site.external:
            return
        order = self._clean.sites.index
        for other in self._held:
            first, second = sorted((case, other), key=lambda it: order(it.site))
            apart = first.site.operation != second.site.operation and first.site.entry == second.site.entry
            if apart and (first.site.write or second.site.write) and self._pairs < _MOST_PAIRS:
                self._pairs += 1
                yield second.following(first, optional=True)
        self._held.append(case)

    def _safety(self, site: Site) -> tuple[bool, ...]:
        """A model's turn after a write comes first: its failure is what makes a framework start the task again."""
        what = site.operation.what.lower()
        names_an_effect = any(name.lower().removesuffix("s") in what for name in self._target.effects)
        return not (site.use and site.after_a_write), not site.leaves_the_system, not site.write, not names_an_effect


def _first_burst(trial: Trial) -> int:
    """How often the call was tried before anything else was, or its idempotency key changed."""
    tries = trial.calls_of_the_site
    if not tries:
        return 0
    operation, first = tries[0]
    later = trial.calls[trial.calls.index(tries[0]) :]
    same = takewhile(lambda it: it[0] == operation and it[1].key == first.key, later)
    return Counter(call.outcome for _, call in same)["injected"]
