"""Proximal Newton steps for a GLM, at several values of λ in each pass over the rows.

A product with many vectors costs little more than one with a single vector, and one Hessian H is
nearly right for all of a group of neighbouring λ. The quadratic model at θ has the linear term
c = score + Hθ, and the solution is the θ that minimises its own model. That fixed point in c is
forecast along the path, and approached with Anderson's acceleration, which makes up for the error
in H. A solution's scores are exact, and so are its zeros, since it is the minimum of some model.
"""

from copy import copy

import numpy as np

from inferreg.models.penalised.active_set import rounding
from inferreg.models.penalised.penalty import Penalty
from inferreg.models.penalised.pivoting import Guess, Pivoting
from inferreg.models.penalised.problems import Problem
from inferreg.models.penalised.steps import (
    TRAIL,
    Iterate,
    LinearSteps,
    Steps,
    forecast,
    likely_signs,
)
from inferreg.models.penalised.systems import System
from inferreg.records import Array

_AIM = 5e-9
"""The miss of the optimality conditions, as a share of λr, at which the steps stop."""

_MOST_STEPS = 300

_MEMORY = 8
"""How many of the latest steps the acceleration mixes."""

_QUICK = 6
"""A Hessian that took a group no more steps than this is kept for the next."""


class NewtonSteps(Steps):
    """Groups of λ take turns, each from the last; or all go at once, if a pass is costly."""

    def walk(self, lams: Array, trail: list[Iterate]) -> list[Iterate]:
        points: list[Iterate] = []
        runs = self.runs(lams)
        for together in [runs] if self.problem.remote else [[run] for run in runs]:
            latest = [*trail, *points][-TRAIL:]
            points += self._converge([self._group(run, latest) for run in together])
        return points

    def _group(self, lams: Array, trail: list[Iterate]) -> "_Group":
        if self.system is None:
            last, squared = trail[-1].theta, self.penalty.squared
            theta = forecast(trail, lams[[len(lams) // 2]])[0][0]
            self.system = self.problem.rough_system(theta * (theta * last > 0), squared)
            if not self.system.norms.any():  # The forecast left the family's domain.
                self.system = self.problem.system(last, squared)
        group = _Group(self.penalty, lams, trail, self.system)
        if len(lams) > 1 and not self.problem.remote:
            group.approach(self.problem)
        return group

    def _converge(self, groups: list["_Group"]) -> list[Iterate]:
        """Step until each λ is solved. One pass serves all groups, and one all their Hessians."""
        found: list[Iterate] = []
        while groups:
            if stale := [group for group in groups if group.stale]:
                centres = np.array([group.centre for group in stale])
                systems = self.problem.systems(centres, self.penalty.squared)
                for group, system in zip(stale, systems, strict=True):
                    group.renew(system)
            trials = [group.propose() for group in groups]
            deviances, scores = self.problem.evaluate(np.concatenate(trials))
            end, going = 0, []
            for group, thetas in zip(groups, trials, strict=True):
                at = slice(end, end := end + len(thetas))
                done = group.accept(thetas, scores[at], deviances[at])
                found += [Iterate(*(part[i] for part in group.best)) for i in done.nonzero()[0]]
                going += group.without(done)
            groups = going
        self.system = group.pivoting.system if group.age <= _QUICK else None
        return sorted(found, key=lambda point: -point.lam)


class _Group:
    """Values of λ that share a Hessian. Arrays have a row for each.

    If progress is slow, the Hessian is made anew at the middle λ. If it is slow only for the
    others, the group splits. So at worst each λ has Newton's method with a line search to itself.

    Attributes
    ----------
    best
        The lowest points so far.
    age, stale
        How many steps the Hessian has served, and whether it is to be renewed before the next.
    """

    def __init__(self, penalty: Penalty, lams: Array, trail: list[Iterate], system: System) -> None:
        self.penalty, self._l1 = penalty, penalty.l1(lams[:, None])
        self.best = Iterate(lams, *(np.array([part] * len(lams)) for part in trail[-1][1:]))
        self._lowest = self._objective(self.best)
        self._misses, self._lengths = np.full(len(lams), np.inf), np.ones(len(lams))
        self._steps, self._renewed, self._splits = 0, False, False
        self._start(system, *forecast(trail, lams, 2), likely_signs(trail, lams, self._l1))

    @property
    def centre(self) -> Array:
        """The best point of the middle λ."""
        return self.best.theta[len(self._l1) // 2]

    def renew(self, system: System) -> None:
        """Start again from the best points, with the Hessian at the `centre`."""
        self._renewed = True
        if not system.norms.any():  # The centre is within rounding of the domain's edge: give up.
            system, self._steps = self.pivoting.system, _MOST_STEPS
        self._start(system, self.best.theta, self.best.score, np.sign(self.best.theta))

    def _start(self, system: System, thetas: Array, scores: Array, signs: Array) -> None:
        self.pivoting = Pivoting(system, self.best.lam[len(thetas) // 2])
        self.age, self.stale = 0, False
        self._history: list[tuple[Array, Array]] = []
        self._guess = Guess(signs, thetas, system.times(thetas))
        self._linear = self._models(scores)

    def _models(self, scores: Array) -> Array:
        """The linear terms of the models at the guessed points, which have these `scores`."""
        system, (_, thetas, products) = self.pivoting.system, self._guess
        if system.ridged:  # The system has the ridge part of only one λ.
            scores = scores + (self.pivoting.lam - self.best.lam[:, None]) * system.squared * thetas
        return scores + products

    @np.errstate(all="ignore")
    def approach(self, problem: Problem) -> None:
        """Improve the models with rough scores and no deviance, for as long as that gains.

        This is only a forecast: none of its points is kept, so its errors can cost only time.
        """
        length = abs(self.best.deviance[0]) ** 0.5  # About the most that a sound gap can be.
        least, aim = 100 * length, problem.roughness * length / problem.moments.nobs**0.5
        while self.age < 2 * _MEMORY and least > aim:
            # The signs need not settle before the models do.
            for _ in range(1 if self.age else 2):
                self._guess = self.pivoting.pivot(self._linear, self._l1, self._guess, True)[0]
            thetas = self._guess.thetas
            rounded, scores = problem.rough_scores(thetas)
            if problem.tall and rounded is not thetas:
                # Rounding θ errs alike in every row, and so outweighs all other rounding.
                scores += self.pivoting.system.times(rounded - thetas)
            gaps = self._gaps(models := self._models(scores))
            if not (size := np.abs(gaps).max()) < least:
                break
            self._accelerate(models, gaps)
            least, self.age = size, self.age + 1
        self._history = []

    def propose(self) -> Array:
        """The next points to evaluate: the models' minima, or part of the way there."""
        self._guess = self.pivoting.minimise(self._linear, self._l1, self._guess)
        thetas = self._guess.thetas
        return thetas + (1 - self._lengths[:, None]) * (self.best.theta - thetas)

    def accept(self, thetas: Array, scores: Array, deviances: Array) -> Array:
        """Take in the proposed points, and say for which λ the search is over."""
        lams, norms = self.best.lam, self.pivoting.system.norms
        point = Iterate(lams, thetas, scores, deviances)
        values, shortened = self._objective(point), self._lengths < 1
        # Near the minimum, the objective changes by less than its own rounding error.
        noise = 1e-11 * np.abs(self._lowest) + 1e-14 * (np.abs(self.best.theta) @ norms) ** 2
        if (astray := ~(values <= self._lowest + noise)).any():
            for new, old in zip((*point[1:], values), (*self.best[1:], self._lowest), strict=True):
                new[astray] = old[astray]
        self.best, self._lowest, self.age = point, values, self.age + 1
        self._steps += 1
        newton, central = self._renewed and self.age == 1, lams == self.pivoting.lam
        self._lengths = np.minimum(self._lengths * np.where(astray, 1 / 3 if newton else 1, 9), 1)
        misses = self._miss()
        done = (misses <= 1) | (self._steps >= _MOST_STEPS)
        slow, self._misses = (astray | (misses > self._misses / 3)) > done, misses
        if newton and (central & slow).any():  # Where Newton's own step fails, rounding may rule.
            done |= central & ((self._miss(1e3) <= 1) | (self._lengths < 1e-15))
        self.stale = bool(
            (astray | shortened).any() or 2 * slow.sum() > len(slow) or self.age >= 2 * _MEMORY
        )
        self._splits = self.stale and self._renewed and not (central & slow).any()
        if not self.stale and not done.all():
            models = self._models(scores)
            self._accelerate(models, self._gaps(models))
        return done

    def without(self, done: Array) -> list["_Group"]:
        """What is left of the group: nothing, itself, or its two halves."""
        rest = (~done).nonzero()[0]
        if self._splits and len(rest) > 1:
            return [self._at(half) for half in np.array_split(rest, 2)]
        return [self] if len(rest) == len(done) else [self._at(rest)] if rest.size else []

    def _at(self, rows: Array) -> "_Group":
        part = copy(self)
        part.best = Iterate(*(each[rows] for each in self.best))
        part._l1, part._linear, part._guess = (
            self._l1[rows],
            self._linear[rows],
            self._guess.at(rows),
        )
        part._lowest, part._misses = self._lowest[rows], self._misses[rows]
        part._lengths = self._lengths[rows]
        part._history = [(models[rows], gaps[rows]) for models, gaps in self._history]
        return part

    def _gaps(self, models: Array) -> Array:
        """How far the linear terms are from their fixed point, on the columns in use."""
        used = self._guess.thetas != 0
        return (models - self._linear) * used / (self.pivoting.system.norms + 1e-150)

    def _accelerate(self, models: Array, gaps: Array) -> None:
        """Mix the latest linear terms so that their gaps come nearest to cancelling."""
        self._history = [*self._history[1 - _MEMORY :], (models, gaps)]
        terms, gaps = map(np.array, zip(*self._history, strict=True))
        products = gaps.transpose(1, 0, 2) @ gaps.transpose(1, 2, 0)
        diagonal = np.einsum("kii->ki", products)
        diagonal[:] = diagonal * (1 + 1e-10) + 1e-200
        shares = np.linalg.solve(products, np.ones(len(terms)))
        shares /= shares.sum(axis=1, keepdims=True)
        self._linear = (shares[:, None] @ terms.transpose(1, 0, 2))[:, 0]

    def _objective(self, point: Iterate) -> Array:
        return point.deviance + point.lam * self.penalty.size(point.theta)

    def _miss(self, noisier: float = 1.0) -> Array:
        """The largest miss of the optimality conditions, in multiples of what is allowed."""
        (lams, thetas, scores, deviances), norms = self.best, self.pivoting.system.norms
        noise = rounding(norms, thetas) + 1e-15 * np.abs(deviances[:, None]) ** 0.5 * norms + 1e-300
        aim = _AIM * max(self.penalty.l1_ratio, 0.2)
        allowed = aim / 2 * lams[:, None] * self.penalty.scales + noisier * noise
        return (self.penalty.misses(lams[:, None], thetas, scores) / allowed).max(axis=1)


def steps_for(problem: Problem, penalty: Penalty) -> Steps:
    """The method that suits the problem."""
    return (LinearSteps if problem.linear else NewtonSteps)(problem, penalty)
