"""The one score of each kind of target, by which runs, settings and baselines are compared.

The truth and the answers have one shape. Its columns are the probabilities of the classes, those
of the tags, or the one number. A higher score is always better.
"""

import abc
from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from vidjax.base import storage
from vidjax.data.examples import Example, normalize_label
from vidjax.tasks.scale import Scale

if TYPE_CHECKING:
    from matplotlib.axis import Axis

Answers = Float[np.ndarray, "examples columns"]
Members = Int[np.ndarray, " examples"]  # the number of each example's group
Shares = Float[np.ndarray, " examples"]  # how much each example counts within its group
GroupWeights = Float[np.ndarray, "groups draws"]
Statistic = Callable[[GroupWeights], Float[np.ndarray, " draws"]]

_DRAWS_AT_ONCE = 250


class Measure(abc.ABC):
    key: ClassVar[str]  # in metrics.json, which has its interval under KEY_interval
    title: ClassVar[str]
    kind: ClassVar[str]  # of target, as `data.task` names it
    constant: ClassVar[str]  # what the baseline is called that gives every example one answer
    is_share: ClassVar[bool] = True  # whether it is from 0 to 1, and shown in percent
    draws: ClassVar[int] = 1000  # of the bootstrap

    def truth(self, examples: Sequence[Example], classes: Sequence[str]) -> Answers:
        columns = {name: number for number, name in enumerate(classes)}
        truth = np.zeros((len(examples), len(classes)), np.float32)
        for row, example in zip(truth, examples, strict=True):
            row[[columns[name] for name in example.labels]] = 1
        return truth

    def answers(self, predictions: Mapping[str, np.ndarray]) -> Answers:
        return predictions["probabilities"]

    @abc.abstractmethod
    def stored_answer(self, row: Mapping[str, str], classes: Sequence[str]) -> list[float]:
        """Returns the answer in a row of predictions.csv."""

    @abc.abstractmethod
    def statistic(
        self, truth: Answers, answers: Answers, members: Members, shares: Shares
    ) -> Statistic:
        """Returns the score as a function of the groups' weights."""

    @abc.abstractmethod
    def doubts(self, truth: Answers, answers: Answers) -> Float[np.ndarray, " examples"]:
        """Returns how strongly each answer speaks against the truth."""

    @abc.abstractmethod
    def disputes(self, truth: Answers, answers: Answers) -> Bool[np.ndarray, " examples"]:
        """Returns where the answer plainly differs from the truth."""

    @abc.abstractmethod
    def caption(self, answer: Float[np.ndarray, " columns"], classes: Sequence[str]) -> str:
        """Returns an answer in words."""

    @abc.abstractmethod
    def parts(self, truth: Answers) -> dict[int, tuple[np.ndarray, slice]]:
        """Returns the rows and the columns that score each class alone, by its number."""

    def stored_label(self, row: Mapping[str, str]) -> str | float:
        """Returns the answer in a row of predictions.csv, as its run would give it."""
        return storage.unquoted(row["predicted"])

    def disagree(self, rows: Sequence[Mapping[str, str]]) -> bool:
        """Returns whether the rows of several runs' predictions.csv differ in their answer."""
        return len({frozenset(normalize_label(r["predicted"]).split(";")) for r in rows}) > 1

    @property
    def bounds(self) -> tuple[float, float]:
        return (0, 1) if self.is_share else (-1, 1)

    def score(self, truth: Answers, answers: Answers) -> float:
        count = len(truth)
        statistic = self.statistic(truth, answers, np.zeros(count, int), np.ones(count))
        return float(statistic(np.ones((1, 1)))[0])

    def with_interval(
        self, truth: Answers, answers: Answers, groups: Sequence[str]
    ) -> dict[str, Any]:
        """Returns the score and its 95% interval, under their keys in metrics.json."""
        _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        statistic = self.statistic(truth, answers, members, np.ones(len(truth)))
        score, interval = bootstrap(statistic, sizes, self.bounds, self.draws)
        return {self.key: score, f"{self.key}_interval": interval}

    def text(self, score: float) -> str:
        return f"{score:.1%}" if self.is_share else f"{score:.3f}"

    def interval_text(self, scores: Mapping[str, Any]) -> str:
        return " to ".join(map(self.text, scores[f"{self.key}_interval"]))

    def baselines_text(self, baselines: Mapping[str, float | None]) -> str:
        """Returns the `baselines` of metrics.json in one line."""
        names = {
            "majority": self.constant,
            "nearest_thumbnail": "nearest thumbnail",
            "linear_probe": "linear probe",
            "linear_probe_target": "on the target",
        }
        scores = ((name, baselines.get(key)) for key, name in names.items())
        return ", ".join(f"{name} {self.text(x)}" for name, x in scores if x is not None)

    def gap_text(self, gap: Mapping[str, Any]) -> str:
        """Returns a `mean` difference with its `interval`. That of two shares is in points."""
        numbers = [gap["mean"], *gap["interval"]]
        texts = [f"{100 * x:+.1f}" if self.is_share else f"{x:+.3f}" for x in numbers]
        return "{} ({} to {})".format(*texts)

    def format_axis(self, axis: "Axis") -> None:
        from matplotlib.ticker import PercentFormatter

        if self.is_share:
            axis.set_major_formatter(PercentFormatter(1))


class Accuracy(Measure):
    key, title, kind, constant = "accuracy", "accuracy", "class", "majority class"
    draws = 4000

    def stored_answer(self, row: Mapping[str, str], classes: Sequence[str]) -> list[float]:
        guess = row["predicted"]
        chosen = classes.index(guess if guess in classes else storage.unquoted(guess))
        return [float(number == chosen) for number in range(len(classes))]

    def statistic(
        self, truth: Answers, answers: Answers, members: Members, shares: Shares
    ) -> Statistic:
        return mean_statistic(~self.disputes(truth, answers), members, shares)

    def doubts(self, truth: Answers, answers: Answers) -> Float[np.ndarray, " examples"]:
        return 1 - answers[truth > 0].astype(np.float64)

    def disputes(self, truth: Answers, answers: Answers) -> Bool[np.ndarray, " examples"]:
        return truth.argmax(axis=1) != answers.argmax(axis=1)

    def caption(self, answer: Float[np.ndarray, " columns"], classes: Sequence[str]) -> str:
        return f"{classes[int(answer.argmax())]} ({answer.max():.0%})"

    def parts(self, truth: Answers) -> dict[int, tuple[np.ndarray, slice]]:
        return {int(n): (truth[:, n] > 0, slice(None)) for n in np.flatnonzero(truth.any(axis=0))}


class MeanAveragePrecision(Measure):
    """The mean is over the tags that occur, of scikit-learn's `average_precision_score`."""

    key, title, kind = "mean_average_precision", "mean average precision", "tags"
    constant = "each tag's frequency"
    _PLAIN = 0.8  # Among many tags, one is often a little on the wrong side of 0.5 by chance.

    def stored_answer(self, row: Mapping[str, str], classes: Sequence[str]) -> list[float]:
        return [float(row[f"p({name})"]) for name in classes]

    def statistic(
        self, truth: Answers, answers: Answers, members: Members, shares: Shares
    ) -> Statistic:
        # scikit-learn takes one set of weights a call, which is too slow for a bootstrap.
        def by_threshold(tag: int) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]:
            """Returns each group's examples, and its hits, that each lower threshold adds."""
            is_hit, negated = truth[:, tag] > 0, -answers[:, tag]
            thresholds = np.unique(negated[is_hit])
            levels = np.searchsorted(thresholds, negated)
            added, hits = (
                _by_group(levels, members, counted * shares, len(thresholds) + 1)[:-1]
                for counted in (1, is_hit)
            )
            return added, hits

        tags = list(map(by_threshold, np.flatnonzero(truth.any(axis=0)).tolist()))

        def statistic(weights: GroupWeights) -> Float[np.ndarray, " draws"]:
            total = np.zeros(weights.shape[1])
            for added, hits in ((a @ weights, h @ weights) for a, h in tags):
                precision = hits.cumsum(axis=0) / added.cumsum(axis=0)
                total += np.average(precision, axis=0, weights=hits)
            return total / max(len(tags), 1)

        return statistic

    def doubts(self, truth: Answers, answers: Answers) -> Float[np.ndarray, " examples"]:
        return np.abs(truth - answers).max(axis=1)

    def disputes(self, truth: Answers, answers: Answers) -> Bool[np.ndarray, " examples"]:
        return self.doubts(truth, answers) > self._PLAIN

    def caption(self, answer: Float[np.ndarray, " columns"], classes: Sequence[str]) -> str:
        likely = [f"{name} ({p:.0%})" for name, p in zip(classes, answer, strict=True) if p > 0.5]
        return "; ".join(likely) or "no tag"

    def parts(self, truth: Answers) -> dict[int, tuple[np.ndarray, slice]]:
        all_rows = np.ones(len(truth), bool)
        return {int(n): (all_rows, slice(n, n + 1)) for n in np.flatnonzero(truth.any(axis=0))}


class RankCorrelation(Measure):
    """Spearman's. It is 0 where the truth or the estimate never varies."""

    key, title, kind, constant = "rank_correlation", "rank correlation", "number", "one number"
    is_share = False
    _OUTLIER = 4.5  # median errors, which is three standard deviations of a normal distribution

    def truth(self, examples: Sequence[Example], classes: Sequence[str]) -> Answers:
        return np.array([[example.value] for example in examples], np.float64)

    def answers(self, predictions: Mapping[str, np.ndarray]) -> Answers:
        return predictions["estimate"][:, None]

    def stored_answer(self, row: Mapping[str, str], classes: Sequence[str]) -> list[float]:
        return [float(row["estimate"])]

    def statistic(
        self, truth: Answers, answers: Answers, members: Members, shares: Shares
    ) -> Statistic:
        if not (np.ptp(truth) and np.ptp(answers)):
            return lambda weights: np.zeros(weights.shape[1])

        def centred_ranks(values: Answers, weights: GroupWeights) -> np.ndarray:
            distinct, levels = np.unique(values[:, 0], return_inverse=True)
            ties = _by_group(levels, members, shares, len(distinct)) @ weights
            return (ties.cumsum(axis=0) - ties / 2 - ties.sum(axis=0) / 2)[levels]

        def statistic(weights: GroupWeights) -> Float[np.ndarray, " draws"]:
            x, y = centred_ranks(truth, weights), centred_ranks(answers, weights)
            counts = weights[members] * shares[:, None]
            xy, xx, yy = (np.sum(counts * product, axis=0) for product in (x * y, x * x, y * y))
            return np.clip(xy / np.sqrt(xx * yy), -1, 1)

        return statistic

    def doubts(self, truth: Answers, answers: Answers) -> Float[np.ndarray, " examples"]:
        """Measures in ranks, on a scale that leaves a slip of the decimal point far outside."""
        scale = Scale.of(truth[:, 0], trimmed=0.05)
        return np.abs(scale.position(truth[:, 0]) - scale.position(answers[:, 0]))

    def disputes(self, truth: Answers, answers: Answers) -> Bool[np.ndarray, " examples"]:
        doubts = self.doubts(truth, answers)
        return doubts > self._OUTLIER * np.median(doubts)

    def caption(self, answer: Float[np.ndarray, " columns"], classes: Sequence[str]) -> str:
        return answer_text(answer[0])

    def parts(self, truth: Answers) -> dict[int, tuple[np.ndarray, slice]]:
        return {}

    def stored_label(self, row: Mapping[str, str]) -> str | float:
        return float(row["estimate"])

    def disagree(self, rows: Sequence[Mapping[str, str]]) -> bool:
        """Two runs disagree where one's estimate lies outside the other's interval."""
        estimates = [float(row["estimate"]) for row in rows]
        return any(
            min(estimates) < float(r["low"]) or max(estimates) > float(r["high"]) for r in rows
        )


ACCURACY, MEAN_AVERAGE_PRECISION, RANK_CORRELATION = MEASURES = (
    Accuracy(),
    MeanAveragePrecision(),
    RankCorrelation(),
)


def of(scores: Container[str]) -> Measure:
    """Returns the measure whose key is among some scores, such as a split's in metrics.json."""
    return next(measure for measure in MEASURES if measure.key in scores)


def answer_text(answer: str | float) -> str:
    """Returns a class, some tags or a number for people to read."""
    return (answer or "no tag") if isinstance(answer, str) else f"{answer:.6g}"


def mean_statistic(values: np.ndarray, members: Members, shares: Shares) -> Statistic:
    sums, sizes = np.bincount(members, values * shares), np.bincount(members, shares)
    return lambda weights: (sums @ weights) / (sizes @ weights)


def bootstrap(
    statistic: Statistic,
    sizes: Float[np.ndarray, " groups"],
    bounds: tuple[float, float],
    draws: int,
) -> tuple[float, list[float]]:
    """Returns a score and its 95% interval, from a Bayesian bootstrap over whole groups.

    The prior adds a group of average size at each of the `bounds`, with half a group's weight, so
    that a perfect score does not seem certain. For an accuracy and groups of one, this is the
    Jeffreys interval.
    """
    random, shapes = np.random.RandomState(0), np.append(np.ones(len(sizes)), [0.5, 0.5])
    scores = []
    for _ in range(draws // _DRAWS_AT_ONCE):
        drawn = random.standard_gamma(shapes, (_DRAWS_AT_ONCE, len(shapes))).T
        weights, prior = drawn[:-2], drawn[-2:] * sizes.mean()
        mass = sizes @ weights
        scores.append((mass * statistic(weights) + bounds @ prior) / (mass + prior.sum(axis=0)))
    score = float(statistic(np.ones((len(sizes), 1)))[0])
    low, high = np.quantile(scores, [0.025, 0.975])
    return score, [min(float(low), score), max(float(high), score)]


def _by_group(
    levels: Int[np.ndarray, " examples"], members: Members, amounts: Shares, count: int
) -> "scipy.sparse.csr_array":
    """Returns the sum of the amounts at each of `count` levels, in each group."""
    return scipy.sparse.csr_array((amounts, (levels, members)), (count, members.max() + 1))
