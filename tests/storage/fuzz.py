"""Edit valid files at random, and ask everything of those that still load.

``python -m tests.storage.fuzz SEED EDITS`` prints each edit that gave anything but an answer or
one of our own errors. It limits its own memory, and the time of each edit.
"""

import io
import json
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import inferreg as ir
from tests.contract.saved.questions import QUESTIONS, load

FILES = sorted((Path(__file__).parents[1] / "contract" / "saved").glob("v*/*.inferreg"))
VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    10**9,
    10**400,
    0.5,
    -0.5,
    1e308,
    "",
    "x",
    "(",
    [],
    {},
    [1],
]
VALUES += [{"type": "float", "parts": [text]} for text in ("nan", "inf")]
VALUES += [{"type": "tuple", "parts": parts} for parts in ([], [0], [None], ["x"], [10**9])]
ARRAY_EDITS = [
    *(
        lambda a, v=v: np.full(a.shape, v)
        for v in (0.0, np.nan, np.inf, -1, 10**9, 1e300, "x", True)
    ),
    lambda a: a[:-1],
    lambda a: a[..., :0],
    lambda a: a[None],
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: np.concatenate([a, a]),
    lambda a: np.zeros((0, 10**9)),
    lambda a: np.float64(1),
]


def places(node):
    """Every container in some JSON data, with each of its keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def edited(path, rng):
    """The members of a file after one edit, and the edit in words."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    every = list(places(manifest))
    (node, key), kind = rng.choice(every), rng.random()
    if kind < 0.25:
        (node, key), out = rng.choice([each for each in every if each[1] == "array"]), io.BytesIO()
        name, number = f"{node[key]}.npy", rng.randrange(len(ARRAY_EDITS))
        np.save(out, ARRAY_EDITS[number](np.atleast_1d(np.load(io.BytesIO(members[name])))))
        owner = next(k for n, k in every if n[k] is node)
        members[name], words = out.getvalue(), f"array edit {number} of {owner}"
    elif kind < 0.35:
        words = f"deleted {key}: {str(node.pop(key))[:60]}"
    else:
        other, other_key = rng.choice(every)
        value = json.loads(json.dumps(other[other_key])) if kind < 0.5 else rng.choice(VALUES)
        node[key], words = value, f"{key}: {str(node[key])[:60]} became {str(value)[:60]}"
    return members | {"manifest.json": json.dumps(manifest)}, words


def answered(result):
    """The questions that a result answers, with any error but our own."""
    for name, ask in QUESTIONS.items():
        try:
            ask(result)
        except ir.InferregError:
            continue
        except Exception as error:
            yield name, error
        else:
            yield name, None


def faults(seed, edits, target):
    rng, usual = random.Random(seed), {}
    for _ in range(edits):
        path = rng.choice(FILES)
        members, words = edited(path, rng)
        with zipfile.ZipFile(target, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        signal.setitimer(signal.ITIMER_VIRTUAL, 20)
        with suppress(ir.InferregError):
            result = load(target)
            if path not in usual:
                usual[path] = {name for name, error in answered(load(path)) if not error}
            for name, error in answered(result):
                if error and name in usual[path]:
                    where = [
                        x
                        for x in traceback.extract_tb(error.__traceback__)
                        if "/inferreg/" in x.filename
                    ]
                    place = (
                        f"{Path(where[-1].filename).name}:{where[-1].lineno}"
                        if where
                        else "the question"
                    )
                    yield f"{place} {error!r:.70} | {path.parent.name}/{path.stem} | {words} | {name}"
                    break


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    with tempfile.TemporaryDirectory() as folder:
        for fault in faults(int(sys.argv[1]), int(sys.argv[2]), Path(folder) / "edited"):
            print(fault, flush=True)
