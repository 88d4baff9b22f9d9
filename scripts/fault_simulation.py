"""Runs seeds of the fault simulation. Exits with 1 if one fails, or if a planted bug goes unseen."""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.faults.planted import BUGS, planted
from support.faults.traffic import FAULTS, never_met
from support.faults.world import STEPS, World

# Fewer seeds than this cannot be expected to meet everything.
_A_SET = 500


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    if not (seeds := range(int(first), int(last or first) + 1)):
        raise ValueError(text)
    return seeds


def failure_of(world: World, steps: int) -> Exception | None:
    try:
        world.run(steps)
    except Exception as error:
        return error
    return None


def run(options: argparse.Namespace) -> bool:
    seen, ran, failed, began = Counter[str](), 0, 0, time.monotonic()
    for seed in options.seeds:
        world = World(seed)
        error = failure_of(world, options.steps)
        for elapsed, what, detail in world.dice.story if options.story else ():
            print(f"{elapsed / 1e6:6.0f} s  {what}  {getattr(detail, 'event', detail)}")
        if error and options.story:
            traceback.print_exception(error)
        if error or options.digests:
            print(f"seed {seed} ({world.digest()}): {repr(error) if error else 'passed'}", flush=True)
        seen.update(world.dice.seen)
        ran, failed = ran + 1, failed + bool(error)
        if options.minutes and time.monotonic() - began > options.minutes * 60:
            break
    events = sum(count for what, count in seen.items() if ".v" in what)
    print(f"{ran - failed:,} of {ran:,} seeds passed, with {events:,} events", file=sys.stderr)
    print(f"{time.process_time() / ran * 1000:.0f} ms of CPU a seed", file=sys.stderr)
    if ran < _A_SET:
        return not failed
    for what in ("acknowledgement", "job.started.v1", "machine", "excused second machine", *FAULTS):
        print(f"{seen[what]:>10,}  {what}", file=sys.stderr)
    if missing := never_met(seen):
        print(f"Too little traffic: no run met {', '.join(missing)}", file=sys.stderr)
    return not (failed or missing)


def catch(name: str, options: argparse.Namespace) -> bool:
    with planted(name):
        for seed in options.seeds:
            if BUGS[name].symptom in str(error := failure_of(World(seed), options.steps)):
                print(f"{name}: caught by seed {seed}: {error}", flush=True)
                return True
    print(f"{name}: NOT caught")
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=seed_range, help="one seed, or a range such as 0-9999")
    parser.add_argument("--steps", type=int, default=STEPS, help="the length of each storm")
    parser.add_argument("--minutes", type=float, help="begin no seed after this long")
    parser.add_argument("--story", action="store_true", help="print every fault, reply and event")
    parser.add_argument("--digests", action="store_true", help="print a digest of each run")
    parser.add_argument("--plant", choices=BUGS, help="run with this bug in the product")
    parser.add_argument("--catch", action="store_true", help="find the first seed that sees each planted bug")
    options = parser.parse_args()
    gc.freeze()
    if options.catch:
        return int(False in [catch(name, options) for name in BUGS])
    with planted(options.plant) if options.plant else nullcontext():
        return int(not run(options))


if __name__ == "__main__":
    sys.exit(main())
