"""Measure CogReview beside the best alternative: `python -m benchmarks [NAME...] [--json]`."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# Functions that take the data directory. They are imported lazily, because some import torch.
BENCHMARKS = {
    "next-case": "review:measure_next_case",
    "first-open": "review:measure_first_open",
    "raters": "review:measure_throughput",
    "export": "review:measure_export",
    "train": "train:run_benchmark",
    "generate": "generate:run_benchmark",
    "score": "score:run_benchmark",
    "bootstrap": "bootstrap:run_benchmark",
    "transcribe": "transcribe:run_benchmark",
    "import": "importing:run_benchmark",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--data", type=Path, default=DATA, help="The directory of public test data.")
    parser.add_argument("--json", action="store_true")
    options, results = parser.parse_args(), []
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for name in options.names or BENCHMARKS:
        module, function = BENCHMARKS[name].split(":")
        with redirect_stdout(sys.stderr):
            results.append(result := getattr(import_module(f"benchmarks.{module}"), function)(options.data))
        line = "{name}: {ours:.3g} against {baseline:.3g} {unit}, ratio {ratio:.1f}".format(**result)
        line += "".join(f"; {other}: {figure:.3g}" for other, figure in result.get("beside", {}).items())
        print(line, file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps({"results": results}))


main()
