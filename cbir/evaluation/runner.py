"""An evaluation from start to end: choosing the methods, scoring each, simulating feedback, and comparing."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, product
from numbers import Integral
from typing import NamedTuple, TextIO

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.descriptors import expand_groups
from cbir.errors import CbirError, UnsuitableMetric, UsageError
from cbir.evaluation import ranking
from cbir.evaluation.intervals import margin, query_groups
from cbir.evaluation.measures import AT_K, CURVE, MAX_K, OVERALL, printed_name, score
from cbir.evaluation.results import RESIDUAL, WORST_DEPTH, WORST_QUERIES, Comparison, Failure, Result
from cbir.evaluation.task import Case, Folders, Truth, counting_self, fingerprint
from cbir.evaluation.truth import TruthLike, load_truth
from cbir.evaluation.truth.columns import Layout
from cbir.paths import PathLike, as_list
from cbir.search.collection import Collection, Opened
from cbir.search.method import read_method
from cbir.search.query import as_examples
from cbir.search.searcher import Searcher
from cbir.text import counted, trec_id

log = logging.getLogger("cbir")

JUDGED_A_ROUND = 20


def evaluate(
    index: Opened,
    truth: TruthLike,
    methods: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | None = None,
    k: int | Iterable[int] = (1, 10, 20),
    *,
    measures: str | Iterable[str] = (),
    queries: PathLike | Iterable[PathLike] = (),
    distractors: PathLike | Iterable[PathLike] = (),
    label: str | None = None,
    truth_form: str | None = None,
    truth_columns: Mapping[str, str] | None = None,
    include_self: bool = False,
    fusion: str = "gauss",
    rerank: str | Iterable[str] | None = None,
    approximate: bool = False,
    feedback: int = 0,
    run: TextIO | None = None,
) -> list[Result]:
    """Score each method with each metric and re-ranking, and compare each result with the first.

    Args:
        truth: A protocol's name, a ground-truth file or Oxford folder, or a mapping in any of JSON's forms.
            Where it has several setups, as revisited Oxford has, the results of one follow those of another.
        methods: By default, every stored descriptor that suits the queries and settings.
        k: The depths at which every measure is computed.
        measures: The measures to show besides precision, recall and the headline.
        queries: Folders whose images, indexed or not, are the only queries and are never answers.
        distractors: Indexed folders whose images are ranked, but are never queries or relevant.
        label: The column of a table that holds the labels.
        truth_form: What a table is, where its header does not say: `lists`, `pairs`, `triplets`, `qrels`, `texts`,
            `labels` or `tags`.
        truth_columns: The roles of a table's columns, by title or by number from 1: `{"class": "grade"}`.
        include_self: A query's own picture stays in its ranking, and is relevant.
        rerank: One or more of `none`, `expand` and `diffusion`.
        approximate: Score each method by approximate search too; in a `run`, by that alone.
        feedback: Rounds of simulated relevance feedback. A method then gives two results on the images that were
            not judged: one without the feedback, and one with it that is compared with the former.
        run: Receives the rankings of a single method, in TREC form.
    """
    collection = index.collection
    cuts = list(dict.fromkeys(k if isinstance(k, Iterable) else [k]))
    if not all(isinstance(cut, Integral) and 1 <= cut <= MAX_K for cut in cuts):
        raise UsageError(f"each k must be a whole number from 1 to {MAX_K:,}")
    if feedback < 0:
        raise UsageError("the rounds of feedback must be 0 or more")
    asked = [printed_name(name) for name in as_list(measures)]
    reranks = [None if name == "none" else name for name in as_list(rerank or "none")]
    layout = Layout(truth_form, {**(truth_columns or {}), **({label: "label"} if label else {})})
    folders = Folders(collection, as_list(queries), as_list(distractors))
    truths = [folders.applied_to(each) for each in load_truth(collection, truth, folders, layout)]
    _note_unlabelled(truths[0], folders)
    truths = [counting_self(each) if include_self else each for each in truths]
    if "N-S" in asked and (feedback or truths[0].headline != "N-S"):
        raise UsageError("N-S is measured only with -g ukbench, and without feedback")
    names = expand_groups(as_list(methods or ()), collection.descriptors)
    names = names or (collection.approximate if approximate else [])
    names = names or _stored_for(collection, truths[0].cases, bool(metrics or any(reranks)))
    variants = _variants(collection, names, as_list(metrics or ()), fusion, reranks, named=bool(methods))
    if approximate:
        variants = [*(() if run else variants), *(each.approximated(collection) for each in variants)]
    if run and len(variants) > 1:
        raise UsageError(f"a TREC run holds one method; choose one, such as -d {variants[0].searcher.name}")
    if run and len(truths) > 1:
        raise UsageError(
            f"a TREC run holds one ranking for each query, and this ground truth has {len(truths)} setups"
        )
    _check_vectors(collection, variants, truths)
    _note_uncropped(variants, truths[0].cases)

    results = []
    for each in truths:
        scoring = _Scoring(
            collection, each._replace(headline="mAP") if feedback else each, cuts, asked, feedback, run
        )
        if feedback:
            results += [result for variant in variants for result in scoring.with_feedback(variant)]
        else:
            first, *others = map(scoring.result, variants)
            groups = query_groups(scoring.truth) if others else []
            results += [first, *(compared(other, first, groups) for other in others)]
    return results


def compared(result: Result, other: Result, groups: Sequence[Ints]) -> Result:
    """`result` with its lead over `other`, and a 95% interval that stays within what the measure allows."""
    differences = result.per_query[result.headline] - other.per_query[result.headline]
    lead, reach = float(differences.mean()), margin(differences, groups)
    most = 4.0 if result.headline == "N-S" else 1.0
    low, high = max(lead - reach, -most), min(lead + reach, most)
    return result._replace(comparison=Comparison(other.label, result.headline, lead, low, high, len(groups)))


class _Variant(NamedTuple):
    """A method, with the settings that it is scored under."""

    searcher: Searcher
    fusion: str
    rerank: str | None
    approximate: bool = False

    def approximated(self, collection: Collection) -> "_Variant":
        from cbir.search.approximate import approximate_searcher

        searcher = approximate_searcher(collection, self.searcher.name, rerank=self.rerank)
        return self._replace(searcher=searcher, approximate=True)

    @property
    def describes_images(self) -> bool:
        """False for imported vectors, which cbir can compare but cannot compute."""
        return all(info.is_available for info in self.searcher.descriptors)


def _stored_for(collection: Collection, cases: Sequence[Case], needs_vectors: bool) -> list[str]:
    """The stored descriptors that suit these queries and settings. If none does, using them will say why."""
    stored = collection.descriptors
    if any(case.query.text for case in cases):
        return list(filter(collection.reads_text, stored)) or [collection.text_descriptor()]
    outside = not all(isinstance(case.query.image, int) for case in cases)
    unsuitable = {}
    for name, info in stored.items():
        if outside and not info.is_available:
            unsuitable[name] = "has no vectors for the queries that are outside the index"
        elif needs_vectors and info.kind != "matrix":
            unsuitable[name] = "cannot take a metric or be re-ranked by itself"
    if len(unsuitable) == len(stored):
        return list(stored)
    for name, reason in unsuitable.items():
        log.warning(f"passed over: {name} {reason}")
    return [name for name in stored if name not in unsuitable]


def _variants(
    collection: Collection,
    methods: list[str],
    metrics: list[str],
    fusion: str,
    reranks: list[str | None],
    *,
    named: bool,
) -> list[_Variant]:
    """One for each distinct combination. Unless methods were `named`, unsuitable metrics are skipped."""
    variants: dict[tuple[str, str | None], _Variant] = {}
    refusals: dict[str, UnsuitableMetric] = {}
    for method, metric, rerank in product(methods, metrics or (None,), reranks):
        try:
            searcher = Searcher(collection, read_method(method, collection, metric, fusion), rerank)
        except UnsuitableMetric as error:
            if named:
                raise
            refusals[str(error)] = error
        else:
            variants.setdefault((searcher.name, rerank), _Variant(searcher, fusion, rerank))
    if not variants:
        raise next(iter(refusals.values()))
    for refusal in refusals:
        log.warning(f"passed over: {refusal}")
    return list(variants.values())


def _check_vectors(collection: Collection, variants: Sequence[_Variant], truths: Sequence[Truth]) -> None:
    """Refuse to score a method if some images that take part lack its vectors, which would flatter it."""
    used = np.any([truth.gallery for truth in truths], axis=0)
    used[
        [case.query.image for truth in truths for case in truth.cases if isinstance(case.query.image, int)]
    ] = True
    for info in {info for variant in variants for info in variant.searcher.descriptors}:
        info.check_plugin(collection.model_folders)
        if (having := collection.having([info.name])) is not None and len(
            rows := np.flatnonzero(used & ~having)
        ):
            update = f"`{collection.command('index')}` adds it, once it can read their files"
            advice = update if info.is_available else "import their vectors"
            if info.is_available and not collection.is_file[rows[0]]:
                forgetting = collection.command("index", "--forget", "NAME")
                advice = f"that is a name, not a file, which `{forgetting}` removes"
            raise CbirError(
                f"{info.name} is missing for {counted(len(rows), 'image')}, such as "
                f"{collection.shown_paths[rows[0]]}, so it cannot be scored; {advice}"
            )


def _note_unlabelled(truth: Truth, folders: Folders) -> None:
    if truth.protocol == "labels":
        ranked = np.flatnonzero(truth.gallery & ~folders.distractors).tolist()
        if count := len(set(ranked) - truth.labels.keys()):
            log.warning(f"the ground truth gives no label to {counted(count, 'image')}, relevant to no query")


def _note_uncropped(variants: Sequence[_Variant], cases: Sequence[Case]) -> None:
    if any(case.query.region for case in cases):
        for name in dict.fromkeys(each.searcher.name for each in variants if not each.describes_images):
            log.warning(f"{name}: the queries' stored vectors are taken to be those of their cropped boxes")


class _Scoring:
    """Scores methods against one ground truth."""

    def __init__(
        self,
        collection: Collection,
        truth: Truth,
        cuts: list[int],
        asked: list[str],
        rounds: int,
        run: TextIO | None,
    ) -> None:
        self._paths, self._rounds, self._run, self._all_queries = (
            collection.shown_paths,
            rounds,
            run,
            len(truth.cases),
        )
        self._collection, self._fingerprint = collection, fingerprint(truth, collection)
        self.truth, self._counts = self._scorable(truth)
        families = ["mP"] if truth.protocol.startswith("revisited") else ["P", "R"]
        shown = [*(f"{family}@{cut}" for family in families for cut in cuts), "mAP", truth.headline, *asked]
        others = [f"{family}@{cut}" for family in AT_K if family != "mP" for cut in cuts]
        self._shown = tuple(dict.fromkeys(shown))
        self._names = list(dict.fromkeys([*shown, *others, *(name for name in OVERALL if name != "N-S")]))

    def result(self, variant: _Variant, residual: Truth | None = None, rounds: int = 0) -> Result:
        searcher, truth = variant.searcher, residual or self._askable(variant)
        ranked = ranking.ranks(self._collection, searcher, truth)
        if self._run and rounds == self._rounds:
            ranked = self._exported(searcher, truth, self._run)
        counts = _relevant_counts(residual) if residual else self._counts
        per_query, precision_at = score(ranked, counts, self._names, trapezoid=truth.trapezoid)
        sizes = [info.size for info in searcher.descriptors]
        return Result(
            method=searcher.name,
            protocol=truth.protocol + RESIDUAL if self._rounds else truth.protocol,
            headline=truth.headline,
            shown=self._shown,
            per_query=per_query,
            query_paths=list(map(self._name, truth.cases)),
            query_classes=[case.label for case in truth.cases if case.label],
            precision_recall=np.array([per_query[name].mean() for name in CURVE]),
            precision_at=precision_at,
            worst=self._worst(searcher, truth, per_query[truth.headline]),
            unscored=self._all_queries - len(truth.cases),
            fusion=variant.fusion,
            rerank=variant.rerank,
            approximate=variant.approximate,
            feedback=rounds,
            size=sizes if len(set(sizes)) > 1 else sizes[0],
            truth=self._fingerprint,
        )

    def with_feedback(self, variant: _Variant) -> list[Result]:
        """The results without and with feedback, both on the residual collection (Salton and Buckley 1990).

        The residual collection lacks the images that were judged. It differs from one method to another, so only
        these two results compare. Their protocol's name ends in `-residual`.
        """
        name, truth = variant.searcher.name, self._askable(variant)
        for _ in range(self._rounds):
            judged = map(_judged, truth.cases, ranking.rankings(self._collection, variant.searcher, truth))
            truth = truth._replace(cases=[case for case in judged if len(case.relevant()[0])])
            if not truth.cases:
                raise CbirError(
                    f"feedback on {name} judges every relevant image, and leaves nothing to score"
                )
        if done := len(self.truth.cases) - len(truth.cases):
            log.warning(
                f"{name}: feedback judges every relevant image of {done:,} of {len(self.truth.cases):,} "
                "queries, which are not scored"
            )
        bare = [case._replace(query=case.query._replace(like=(), unlike=())) for case in truth.cases]
        plain = self.result(variant, truth._replace(cases=bare))
        return [plain, compared(self.result(variant, truth, self._rounds), plain, query_groups(truth))]

    def _scorable(self, truth: Truth) -> tuple[Truth, Ints]:
        """The queries that have relevant images, and how many. For the others, recall would be 0/0."""
        counts = _relevant_counts(truth)
        empty = list(map(self._name, compress(truth.cases, counts == 0)))
        if len(empty) == len(truth.cases):
            raise CbirError(
                f"read as {truth.protocol}, the ground truth has no query with a relevant image in the gallery"
            )
        if empty:
            log.warning(
                f"{truth.protocol}: nothing is relevant to {len(empty):,} of {len(truth.cases):,} queries, "
                f"which are not scored: {', '.join(empty[:3] + ['...'] * (len(empty) > 3))}"
            )
        return truth._replace(cases=list(compress(truth.cases, counts))), counts[counts > 0]

    def _askable(self, variant: _Variant) -> Truth:
        """The ground truth, with whole images as queries where the method cannot describe a part of one."""
        if variant.describes_images or not any(case.query.region for case in self.truth.cases):
            return self.truth
        cases = [case._replace(query=case.query._replace(region=None)) for case in self.truth.cases]
        return self.truth._replace(cases=cases)

    def _worst(self, searcher: Searcher, truth: Truth, scores: Floats) -> list[Failure]:
        lowest = np.argsort(scores, kind="stable")[:WORST_QUERIES].tolist()
        few = truth._replace(cases=[truth.cases[at] for at in lowest])
        failures = []
        for at, case, (rows, hits) in zip(
            lowest, few.cases, ranking.rankings(self._collection, searcher, few), strict=True
        ):
            retrieved = [
                (self._paths[row], rank in hits.ranks) for rank, row in enumerate(rows[:WORST_DEPTH], 1)
            ]
            failures.append(Failure(self._name(case), float(scores[at]), retrieved, bool(case.query.text)))
        return failures

    def _exported(self, searcher: Searcher, truth: Truth, run: TextIO) -> Iterator[ranking.Ranks]:
        """Write each ranking to `run`, and yield its hits. No two scores are equal, as trec_eval sorts by them."""
        ids = [truth.ids.get(row) or trec_id(path) for row, path in enumerate(self._paths)]
        tails = [
            f" {rank} {len(ids) - rank + 1} {trec_id(searcher.name)}\n" for rank in range(1, len(ids) + 1)
        ]
        for case, (rows, hits) in zip(
            truth.cases, ranking.rankings(self._collection, searcher, truth), strict=True
        ):
            image = case.query.image if isinstance(case.query.image, int | str) else ""
            topic = truth.ids.get(image) or trec_id(case.topic or self._name(case))
            run.write(
                "".join(
                    [f"{topic} Q0 {ids[row]}{tail}" for row, tail in zip(rows.tolist(), tails, strict=False)]
                )
            )
            yield hits

    def _name(self, case: Case) -> str:
        image = case.query.image
        return self._paths[image] if isinstance(image, int) else case.query.text or str(image)


def _relevant_counts(truth: Truth) -> Ints:
    return np.array([len(case.relevant()[0]) for case in truth.cases], np.intp)


def _judged(case: Case, ranked: ranking.Ranking) -> Case:
    """The case after a user has marked the top of its ranking as liked or not, by the ground truth."""
    top = ranked.rows[:JUDGED_A_ROUND]
    good = np.isin(np.arange(1, len(top) + 1), ranked.hits.ranks)
    query = case.query._replace(
        like=(*as_examples(case.query.like), *top[good].tolist()),
        unlike=(*as_examples(case.query.unlike), *top[~good].tolist()),
    )
    return case._replace(query=query, ignored=(*case.ignored, *top.tolist()))
