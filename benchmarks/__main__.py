"""Time formulae beside its peers, check that the answers agree, and print a Markdown table."""

import argparse
import pkgutil
import sys
from pathlib import Path

from benchmarks.harness import Case, table
from benchmarks.harness.measure import cases_of, measure

TOPICS = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if not module.ispkg and module.name not in ("__main__", "accuracy", "large_data")
]


def select(name: str) -> list[tuple[str, Case]]:
    """Find the cases meant by ``topic``, ``topic.case`` or ``case``."""
    prefix = name.partition(".")[0]
    searched = [prefix] if prefix in TOPICS else TOPICS
    known = [(topic, case) for topic in searched for case in cases_of(topic)]
    chosen = [(t, case) for t, case in known if name in (t, case.name, f"{t}.{case.name}")]
    if not chosen:
        listing = "".join(f"\n  {topic}.{case.name}" for topic, case in known)
        sys.exit(f"There is no topic or case {name!r}. Choose from:{listing}")
    return chosen


def main() -> int:
    """Run the chosen cases. The status is 1 if any peer's answer differs from ours."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"cases, or topics: {', '.join(TOPICS)}")
    parser.add_argument("--quick", action="store_true", help="skip the slow peers")
    parser.add_argument("--ours", action="store_true", help="skip all peers")
    parser.add_argument("--scale", type=float, default=1, help="multiply the rows by this")
    options = parser.parse_args()
    chosen = [pair for name in options.names or TOPICS for pair in select(name)]

    print(table.header(table.COLUMNS))
    problems = []
    for topic, case in chosen:
        peers = [p for p in case.peers if not (options.ours or (options.quick and p.slow))]
        result = measure(topic, case, peers, options.scale)
        print(table.row(result), flush=True)
        problems += [(case, peer) for peer in result.peers if peer.problem]
    print(f"\n{table.environment()}")
    for case, peer in problems:
        print(f"\n{case.name}, {peer.name}: {peer.problem}")
    return int(any(peer.seconds is not None for _, peer in problems))


if __name__ == "__main__":
    sys.exit(main())
