"""The evidence for an alignment, the model that weighs it, and the script that fits the model."""

import json

import numpy as np
import pytest
from PIL import Image

from cbir.keypoints import verification
from cbir.keypoints.evidence import MEASURES
from cbir.keypoints.geometry import transform
from fitting.verification import model, subjects, views
from fitting.verification.drawing import Studio


def test_the_shipped_model_was_fitted_to_todays_evidence():
    assert tuple(json.loads(verification.FILE.read_text())["weights"]) == MEASURES


def rings(seed, count=3000):
    """True inside a circle, with a blurred edge. No linear model can do better than chance."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 2))
    return points * (1, 50) + (7, -200), np.hypot(*points.T) + rng.normal(0, 0.1, count) < 1.2


def test_the_perceptron_learns_a_curved_boundary_in_the_evidences_own_units():
    fitted, (evidence, is_true) = model.perceptron(*rings(0)), rings(1)
    assert np.mean((fitted.margins(evidence) > 0) == is_true) > 0.88


def test_the_threshold_gives_the_rate_of_false_hits_on_new_queries(monkeypatch):
    monkeypatch.setattr(model, "FALSE_HITS", 0.02)
    queries = np.arange(3000) // 3
    table = model.Table(*rings(0), queries, np.arange(3000) % 3, queries % 5, ["any kind"] * 1000)
    (fitted, accepted), (evidence, is_true) = model.fit(table), rings(1, 30_000)
    assert len(set(queries[accepted & ~table.is_true])) == 20
    has_false_hit = ((fitted.margins(evidence) > 0) & ~is_true).reshape(-1, 3).any(axis=1)
    assert 0.01 < has_false_hit.mean() < 0.035


@pytest.mark.parametrize("way", [views.copy, views.scan, views.edit, views.screenshot, views.snapshot])
def test_a_simulated_view_knows_where_its_subject_is(way, samples):
    """Each pixel of the view is compared with the pixel of the subject that it is said to show."""
    photo, correlations = Image.open(samples / "200.jpg"), []
    ys, xs = np.mgrid[: photo.height : 4, : photo.width : 4].reshape(2, -1)
    for seed in range(5):
        view = way(views.View(photo.copy(), {0: np.eye(3)}), Studio(seed, [samples / "500.jpg"]))
        at = transform(view.places[0], xs + 1j * ys)
        shown = (at.real >= 0) & (at.real < view.image.width) & (at.imag >= 0) & (at.imag < view.image.height)
        seen = np.asarray(view.image.convert("L"))[at.imag[shown].astype(int), at.real[shown].astype(int)]
        correlations.append(np.corrcoef(seen, np.asarray(photo.convert("L"))[ys[shown], xs[shown]])[0, 1])
    assert np.median(correlations) > 0.5


@pytest.mark.parametrize("series", subjects.SERIES, ids=lambda series: series.__name__)
def test_the_members_of_a_simulated_series_differ(series, samples):
    member = series(Studio(0, [samples / "500.jpg"]))
    one, other = (member(Image.open(samples / f"{number}.jpg")) for number in (100, 200))
    assert one.tobytes() != other.tobytes()
