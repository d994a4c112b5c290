"""A small sample of combinations in which every pair of levels that can meet does."""

import itertools
import random


def pairwise(axes, allowed, seed, costly=()):
    """Choices of a level on each of the `axes`, as dicts, found greedily.

    `allowed` judges a choice, which may be partial. A `costly` level is used only for a new pair.
    """
    rng = random.Random(seed)
    pairs = [
        ((first, a), (second, b))
        for first, second in itertools.combinations(axes, 2)
        for a, b in itertools.product(axes[first], axes[second])
    ]
    rng.shuffle(pairs)
    met = set()

    def completed(choice):
        if not allowed(choice):
            return None
        axis = next((axis for axis in axes if axis not in choice), None)
        if axis is None:
            return choice

        def merit(level):
            new = sum((item, (axis, level)) not in met for item in choice.items())
            return (new / 3 - 0.1 if level in costly else new), rng.random()

        ranked = sorted(axes[axis], key=merit, reverse=True)
        return next(filter(None, (completed(choice | {axis: level}) for level in ranked)), None)

    for pair in pairs:
        if pair not in met and (choice := completed(dict(pair))):
            met.update(itertools.permutations(choice.items(), 2))
            yield {axis: choice[axis] for axis in axes}
