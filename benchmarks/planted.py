"""How soon `explore` finds weak points that are known, with the stack up.

python benchmarks/planted.py [--only retry|one_in_ten|slow_jobs|timeout]
"""

import argparse
import json
import sys
import time
from datetime import datetime

from rig import rig

from support.bank import running_bank
from support.exploring import PAIRS, script
from support.shop import SLOW, stage

PRELUDE = f"import sys; sys.path.insert(0, {str(PAIRS.parent)!r}); from pairs import call, retried; order = sys.argv[1]"
TEN_WRITES = f"""{PRELUDE}
for name in "abcdefghij":
    retried(lambda _: call("/charges/" + name, dict(order=order), None if name == "g" else order))"""
SLOW_JOB = f"""{PRELUDE}
import time; time.sleep(20)
retried(lambda _: call("/price"))
retried(lambda _: call("/charges", dict(order=order), order))"""


def explore(yard, folder, *arguments, exits=1, **env):
    """Gives the result, the seconds until its first finding was confirmed, and the seconds in all."""
    began = time.time()
    done = yard.run("explore", "--json", "--out", folder, *arguments, exits=exits, env=env, cwd=folder.parent)
    result, took = json.loads(done.stdout), time.time() - began
    ends = [run["ended"] for run in result["runs"] if run["run_id"] in {it["run_id"] for it in result["findings"]}]
    first = datetime.fromisoformat(ends[0]).timestamp() - began if ends else None
    print(f"  {f'first finding after {first:.1f} s, ' if first else ''}{took:.0f} s in all: {result['reason']}")
    for file in sorted(folder.glob("*.yaml")):
        print(f"  {file.name} fails again: {yard.json('run', file, exits=1, env=env)['reason']}", flush=True)
    return result, first, took


def retry(made):
    """A shop of two processes retries a payment blindly. Goal: confirmed within 15 s."""
    made.shop.make("retrying")
    return explore(made.yard, made.shop.folder / "retry", made.shop.target_file())[1] <= 15


def one_in_ten(made):
    """One of a script's ten writes has no idempotency key. Goal: that one alone, within 60 s."""
    with running_bank() as bank:
        command = script(TEN_WRITES, "{job_id}")
        result, first, _ = explore(made.yard, made.shop.folder / "ten", "--", *command, BANK=bank.url)
    return first <= 60 and ["/charges/g" in it["subject"] for it in result["findings"]] == [True]


def slow_jobs(made):
    """A sound script waits 20 s in each job. Goal: at least 14 cases, all within 2 minutes."""
    with running_bank() as bank:
        command = script(SLOW_JOB, "{job_id}")
        result, _, took = explore(made.yard, made.shop.folder / "slow", "--", *command, exits=0, BANK=bank.url)
    return len(result["coverage"]) >= 14 and took <= 120


def timeout(made):
    """The shop's timeout is 500 ms. A search finds the delay at which it breaks."""
    made.shop.make("honest")
    # Lifting the fault rescues the jobs of its last 500 ms, so the stage is much longer than that.
    drill = made.shop.drill(stage(SLOW, duration="4s"), expect=["success_rate >= 50%"])
    search = [made.shop.target_file(), "--drill", drill, "--vary", "delay=50ms..2s"]
    return bool(explore(made.yard, made.shop.folder / "timeout", *search)[1])


def main():
    parts = {part.__name__: part for part in (retry, one_in_ten, slow_jobs, timeout)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=parts, action="append")
    met, chosen = [], parser.parse_args().only or parts
    with rig() as made:
        del made.shop.target["processes"]["bystander"], made.shop.target["commands"]
        made.shop.target["env"]["PATIENCE"] = "0.5"
        made.up()
        for name in chosen:
            print(parts[name].__doc__)
            met.append(parts[name](made))
            print("  met" if met[-1] else "  MISSED")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
