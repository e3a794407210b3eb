"""./run python -m benchmarks [PART ...]: every stage and model of clinrepro beside its baselines."""

import argparse
import importlib
import inspect
import time

from benchmarks import harness
from clinrepro.synthetic.options import REAL_PATIENTS

# Each part is a module whose `run` takes the options that it names.
STAGES = ("preparation", "notes", "umls", "sequences", "scoring", "running", "rehearsal")
MODELS = (
    "transicd_step",
    "msmn_step",
    "behrt_step",
    "bert_step",
    "mime_step",
    "model_steps",
    "feeding",
    "pyhealth_comparison",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(STAGES + MODELS)}; by default all")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="cuda times the models alone"
    )
    parser.add_argument("--note-patients", type=int, default=5000, help="5000 is about 400 MB of notes")
    parser.add_argument("--mimic-patients", type=int, default=REAL_PATIENTS, help="in the rehearsal; 0 skips")
    parser.add_argument("--cprd-patients", type=int, default=1_600_000, help="1600000 is 11 GB of files")
    parser.add_argument(
        "--no-recipe", dest="with_recipe", action="store_false", help="skip the slowest and largest baselines"
    )
    parser.add_argument("--pyhealth-python", help="a Python with PyHealth; by default uv makes one")
    options = parser.parse_args()
    if set(options.parts) - {*STAGES, *MODELS}:
        parser.error(f"the parts are {', '.join(STAGES + MODELS)}")
    harness.begin(options.device)
    for part in options.parts or (MODELS if options.device == "cuda" else STAGES + MODELS):
        run, started = importlib.import_module(f"benchmarks.{part}").run, time.perf_counter()
        wanted = inspect.signature(run).parameters
        run(**{name: value for name, value in vars(options).items() if name in wanted})
        print(f"\n`{part}` took {time.perf_counter() - started:.0f} s.", flush=True)
