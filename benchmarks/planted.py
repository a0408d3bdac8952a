"""`explore` on a shop of two processes whose weak points are known: a blind retry, and a timeout of 500 ms."""

import sys
import time

from rig import rig

from support.shop import SLOW, stage

PATIENCE = 0.5


def explore(yard, shop, folder, *options):
    """The kinds of finding. Exits unless every drill that it wrote fails again with one of them."""
    began = time.monotonic()
    result = yard.json("explore", shop.target_file(), "--out", folder, *options, exits=1)
    print(f"{time.monotonic() - began:.0f} s and {len(result['runs'])} drills: {result['reason']}")
    kinds = {finding["kind"] for finding in result["findings"]}
    for file in sorted(folder.glob("*.yaml")):
        again = {finding["kind"] for finding in yard.json("run", file, exits=1)["findings"]}
        print(f"  {file.name} shows {', '.join(sorted(again))}")
        if not again & kinds:
            sys.exit("That is not what it was written for.")
    return kinds


def main():
    with rig() as made:
        yard, shop = made.yard, made.shop
        del shop.target["processes"]["bystander"], shop.target["commands"]
        shop.target["env"]["PATIENCE"] = str(PATIENCE)
        made.up()

        shop.make("retrying")
        found = explore(yard, shop, shop.folder / "retry", "--budget", "60s")

        shop.make("honest")
        # Lifting the fault rescues the jobs of its last 500 ms, so the stage is much longer than that.
        drill = shop.drill(stage(SLOW, duration="4s"), expect=["success_rate >= 50%"])
        explore(yard, shop, shop.folder / "timeout", "--drill", drill, "--vary", "delay=50ms..2s")
    return int("duplicate" not in found)


if __name__ == "__main__":
    sys.exit(main())
