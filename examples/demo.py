"""The whole job on a CPU, with no key: `make demo`, or `python examples/demo.py FOLDER`."""

import sys
from pathlib import Path

import tracemill

PACKAGE = "pypi:sqlparse==0.6.1"
TEACHER = "local:HuggingFaceTB/SmolLM2-360M-Instruct"


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def solved(run: Path) -> tuple[int, int]:
    found = tracemill.stats(run)
    return found.breakdown.get("verdicts", {}).get("correct", 0), found.inputs


def main(out: Path) -> None:
    heading(f"Tasks from {PACKAGE}")
    print(tracemill.inject(PACKAGE, out=out / "tasks", limit=100))

    heading("Controls: oracle must solve every task, and noop none")
    for control, expected in (("oracle", 10), ("noop", 0)):
        print(tracemill.rollout(out / "tasks", teacher=control, out=out / control, limit=10))
        if solved(out / control) != (expected, 10):
            sys.exit(f"The {control} control went wrong; see {out / control}.")

    heading("Agent episodes with a real model")
    short = {"limit": 3, "max_steps": 4, "max_tokens": 200, "temperature": 0.6}
    agent = tracemill.rollout(
        out / "tasks", teacher=TEACHER, scaffold="mini-text", out=out / "agent", **short
    )
    print(agent)

    heading("A math recipe with the same model")
    print(tracemill.run(Path(__file__).with_name("math.yaml"), out=out / "math"))

    heading("Result")
    sft = out / "math/sft.jsonl"
    rows = len(sft.read_text(encoding="utf-8").splitlines())
    print("The model fixed {} of {} bugs.".format(*solved(out / "agent")))
    print("It solved {} of {} easy math samples.".format(*solved(out / "math/answers")))
    print(f"{sft} holds {rows} of its answers. Only their final values are verified.")
    print("A model this small shows that the pipeline works. For useful data, serve a larger one.")
    if not rows:
        sys.exit("The SFT file is empty.")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1] if sys.argv[1:] else "runs/demo"))
    except tracemill.TracemillError as error:
        sys.exit(f"tracemill: {error}")
