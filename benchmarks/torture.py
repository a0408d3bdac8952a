"""Crashes Drillyard's parts at every step of real drills, and judges the outcome by watching the target itself.

Exits 1 if a fault is left or overstays, a run is lost, a job is sent twice, or a drill passes that should not.
"""

import argparse
import asyncio
import collections
import contextlib
import itertools
import json
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from rig import MARK, PAUSE, rig, signal_all
from temporalio.client import Client
from temporalio.service import RPCError
from torture_faults import Victims, back_ends

from drillyard.errors import Unavailable
from drillyard.evidence.store import Store
from drillyard.stack.connections import retry_unavailable
from drillyard.stack.servers import postgres_url
from support.shop import LOSE_A_REPLY, stage

PARTS = ["cli", "worker", "temporal", "postgres", "injector"]
BLOWS = [(how, [part]) for how in ("kill", "freeze") for part in PARTS]
TOGETHER = [("kill", None), ("kill", None), ("freeze", None)]
ENDINGS = [("cancel", []), ("terminate", [])]
# Each step is known by the record that comes just before it.
STEPS = {
    "claim": "opened",
    "baseline": "intents",
    "inject": "rows",
    "observe": "injected",
    "roll back": "lifted",
    "verify": "rolled_back",
    "settle": "verified",
    "close": "settled",
}
STAGE = 1.5
OVERSTAY = STAGE + 8
OVERSTAY_WITH_A_RESTART = OVERSTAY + 10


class Trial:
    def __init__(self, place, store, run_id, dice, turn):
        self.extra = place.victims.faults(turn) if place.victims else []
        self.disturbed = collections.Counter()
        self.place, self.store, self.run_id, self.dice = place, store, run_id, dice
        self.planted = dice.random() < 0.4
        self.dealt, self.longest = [], 0.0

    async def run(self, most):
        shop = self.place.shop
        shop.make("retrying" if self.planted else "careful")
        faults = stage(PAUSE, MARK, {**LOSE_A_REPLY, "max_hits": 2}, *self.extra, duration=f"{STAGE}s")
        drill = shop.drill(faults, load={"rate": "10/s", "deadline": "20s"})
        self.command = self.place.yard.start("run", drill, "--id", self.run_id)
        watcher = asyncio.gather(self._watch_faults(), self._watch_victims())
        for step in sorted(self.dice.sample(list(STEPS), min(4, most)), key=list(STEPS).index):
            if await self._reach(step):
                await self._strike(step)
        result = await self._result()
        watcher.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await watcher  # One that crashed has seen nothing since.
        with contextlib.suppress(Exception):
            await asyncio.to_thread(self.command.wait, 30)
        return result, await self._harm(result)

    async def _watch_faults(self):
        clear = time.monotonic()
        while True:
            if not (self.place.paused() or self.place.marked()):
                clear = time.monotonic()
            else:
                self.longest = max(self.longest, time.monotonic() - clear)
            await asyncio.sleep(0.02)

    async def _watch_victims(self):
        since = {}
        while self.extra:
            seen, now = await asyncio.to_thread(self.place.victims.disturbed), time.monotonic()
            since = {name: since.get(name, now) for name in seen}
            self.disturbed |= collections.Counter({name: now - began + 0.01 for name, began in since.items()})
            await asyncio.sleep(0.4)

    async def _kinds(self):
        rows = await retry_unavailable(
            lambda: self.store.fetch("select distinct kind from evidence where run_id = $1", self.run_id), 120
        )
        return {row[0] for row in rows}

    async def _reach(self, step):
        for _ in range(6000):
            kinds = await self._kinds()
            if STEPS[step] in kinds or "closed" in kinds:
                await asyncio.sleep(self.dice.choice([0, 0, self.dice.uniform(0, 0.4)]))
                return "closed" not in kinds or step == "close"
            await asyncio.sleep(0.02)
        return False

    async def _strike(self, step):
        how, parts = self.dice.choice(BLOWS + TOGETHER + ENDINGS)
        parts = sorted(self.dice.sample(PARTS, self.dice.randint(2, 5))) if parts is None else parts
        if not parts:
            try:
                client = await Client.connect(self.place.home.plan().address("temporal"))
                await getattr(client.get_workflow_handle(self.run_id), how)()
            except (RPCError, RuntimeError):
                return
        number, reached = signal.SIGKILL if how == "kill" else signal.SIGSTOP, {}
        for part in parts:
            if part != "cli":
                reached[part] = self.place.send(part, number)
            elif self.command.poll() is None:
                reached[part] = signal_all([self.command.pid], number)
        if parts and not any(reached.values()):
            return
        self.dealt.append((step, how, [part for part in reached if reached[part]]))
        if how == "freeze":
            await asyncio.sleep(self.dice.uniform(0.5, 7))
            signal_all(list(itertools.chain(*reached.values())), signal.SIGCONT)

    async def _result(self):
        for _ in range(1800):
            with contextlib.suppress(Unavailable):
                if (result := await self.store.result(self.run_id)) and result.status != "running":
                    return result
            await asyncio.sleep(0.1)
        return None

    async def _harm(self, result):
        [(opened,)] = await retry_unavailable(
            lambda: self.store.fetch("select body from evidence where run_id = $1 and seq = 1", self.run_id), 120
        )
        prefix, shop = json.loads(opened)["job_prefix"], self.place.shop
        twice = {order for order, count in shop.charges().items() if order.startswith(prefix) and count > 1}
        left = await asyncio.to_thread(self.place.victims.disturbed) if self.extra else ()
        found = {
            **{f"fault left on the {name}": True for name in left},
            "fault left": self.place.paused() or self.place.marked(),
            "fault overstayed": self.longest > OVERSTAY
            or max(self.disturbed.values(), default=0) > OVERSTAY_WITH_A_RESTART,
            "run lost": result is None,
            "false pass": result and result.ok and (twice or not self.longest),
            "false fail": result and result.verdict == "fail" and not twice,
            "job sent twice": any(count > 1 for order, count in shop.received().items() if order.startswith(prefix)),
        }
        return [harm for harm, happened in found.items() if happened]


async def lane(place, seed, crashes):
    plan, dice, trials = place.home.plan(), random.Random(seed), []
    store = await Store.connect(postgres_url(plan.ports["postgres"], plan.password))
    while (left := crashes - sum(len(trial.dealt) for trial, _, _ in trials)) > 0:
        trial = Trial(
            place, store, f"torture-{seed}-{len(trials)}", random.Random(dice.random()), 3 * seed + len(trials)
        )
        result, harm = await trial.run(left)
        blows = "; ".join(f"{how} {'+'.join(parts)} at {step}" for step, how, parts in trial.dealt)
        ending = f"exit {result.exit_code} ({result.reason})" if result else "no result"
        print(f"{trial.run_id}: {blows} -> {ending} {harm or ''}", flush=True)
        trials.append((trial, result, harm))
    await store.close()
    return trials


def in_own_stack(seed, crashes, servers):
    with rig() as place:
        place.victims = servers and Victims(place.shop, *servers)
        (place.shop.folder / "none.jsonl").touch()
        place.shop.target["invariants"] = {"none": {"file": "none.jsonl"}}
        place.up()
        return asyncio.run(lane(place, seed, crashes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crashes", type=int, default=200)
    parser.add_argument("--stacks", type=int, default=2, help="how many work side by side")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--untimed", action="store_true", help="on a busy machine: do not judge how long faults last")
    parser.add_argument("--every-fault", action="store_true", help="add each host fault, with Podman and Kubernetes")
    given = parser.parse_args()
    seeds = [given.seed * 100 + number for number in range(given.stacks)]
    with (
        back_ends() if given.every_fault else contextlib.nullcontext() as servers,
        ThreadPoolExecutor(given.stacks) as pool,
    ):
        each = -(-given.crashes // given.stacks)
        trials = list(itertools.chain(*pool.map(in_own_stack, seeds, [each] * given.stacks, [servers] * given.stacks)))
    dealt = [blow for trial, _, _ in trials for blow in trial.dealt]
    harms = collections.Counter(harm for _, _, found in trials for harm in found)
    if given.untimed:
        del harms["fault overstayed"]
    print(f"{len(dealt)} crashes in {len(trials)} runs")
    print("by step:", dict(collections.Counter(step for step, _, _ in dealt)))
    print("by part:", dict(collections.Counter(part for _, how, parts in dealt for part in parts or [how])))
    print("exit codes:", dict(collections.Counter(result.exit_code for _, result, _ in trials if result)))
    print(f"longest that a {STAGE} s fault lasted: {max(trial.longest for trial, _, _ in trials):.1f} s")
    hits = collections.Counter()
    for trial, result, _ in trials:
        for fault, found in zip(
            trial.extra, result.stages[0].faults[3:] if result and result.stages else (), strict=False
        ):
            hits[f"{fault['kind']} {fault.get('process') or fault['name']}"] += bool(found.hits)
    if hits:
        print("runs in which each fault hit:", dict(sorted(hits.items())))
        print(
            "longest seen, s:",
            {
                name: round(max(it.disturbed[name] for it, _, _ in trials), 1)
                for name in ("process", "container", "pods", "experiment")
            },
        )
    print("harm:", dict(harms) or "none")
    return bool(harms)


if __name__ == "__main__":
    sys.exit(main())
