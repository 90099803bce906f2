"""Labelling from examples and from names."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir


def clusters(tmp_path, centres, each, spread=1.0, **more):
    """An index of Gaussian clusters, with each row's cluster."""
    random = np.random.default_rng(0)
    truth = np.arange(len(centres)).repeat(each)
    points = np.asarray(centres)[truth] + random.normal(0, spread, (len(truth), np.shape(centres)[1]))
    paths = [tmp_path / f"{row:05}.jpg" for row in range(len(truth))]
    others = {name: make(points, random) for name, make in more.items()}
    cbir.write_index(tmp_path / "i.h5", paths, {"points": points, **others})
    return cbir.open_index(tmp_path / "i.h5"), truth


def first_of_each(index, truth, count, labels):
    return {
        index.paths[row]: str(label) for label in labels for row in np.flatnonzero(truth == label)[:count]
    }


def outcome(labelling, truth):
    """For the pictures that were not examples: whether each label is right, and its confidence."""
    rest = [
        (each, str(label))
        for each, label in zip(labelling, truth, strict=True)
        if each.path not in labelling.examples
    ]
    return np.array([each.label == label for each, label in rest]), np.array(
        [each.confidence for each, _ in rest]
    )


def test_labels_and_leave_one_out_are_those_of_a_parzen_window(tmp_path):
    index, truth = clusters(tmp_path, 2 * np.eye(3), [40, 60, 50])
    examples = first_of_each(index, truth, 10, range(3))
    labelling = index.label(examples)

    rows = np.array([index.paths.index(path) for path in examples])
    distances = cdist(index.vectors()[rows], index.vectors())
    distances[np.arange(30), rows] = np.nan
    deviation = np.diff(np.nanpercentile(distances, [16, 84]))[0] / 2
    bandwidth = min(deviation, np.median(np.nanmin(distances[:, rows], axis=1)))
    expected = np.nanmean(np.exp(-distances / bandwidth).reshape(3, 10, -1), axis=1).argmax(axis=0)
    wrong = rows[expected[rows] != truth[rows]]
    assert len(wrong) > 0
    assert labelling.accuracy == pytest.approx(1 - len(wrong) / 30)
    assert sorted((a, b) for a, b, count in labelling.confusions for _ in range(count)) == sorted(
        (str(truth[row]), str(expected[row])) for row in wrong
    )
    expected[rows] = truth[rows]
    assert [each.label for each in labelling] == list(map(str, expected))
    assert {labelling[row].confidence for row in rows} == {1}


@pytest.mark.parametrize("strangers", [0, 12])
@pytest.mark.parametrize("apart", [2.5, 3.6, 8])
def test_confidence_never_promises_more_than_it_keeps(tmp_path, strangers, apart):
    index, truth = clusters(tmp_path, apart * np.eye(24)[: 6 + strangers], 150)
    right, confidence = outcome(index.label(first_of_each(index, truth, 20, range(6))), truth)
    for third in np.array_split(np.argsort(confidence), 3):
        assert confidence[third].mean() < right[third].mean() + 0.05
    if apart == 8:
        assert confidence.mean() == pytest.approx(right.mean(), abs=0.1)
    else:
        assert confidence[right].mean() > 1.2 * confidence[~right].mean()


def test_pictures_of_no_label_are_left_unlabelled(tmp_path):
    index, truth = clusters(tmp_path, 10 * np.eye(20), 30)
    labelling = index.label(first_of_each(index, truth, 4, range(3)), min_confidence=0.5)
    assert [each.label for each in labelling] == [str(label) if label < 3 else None for label in truth]


def test_a_label_may_cover_unlike_pictures(tmp_path):
    """The mean of the outer clusters lies in the inner one."""
    index, truth = clusters(tmp_path, [[-9, 0], [0, 0], [9, 0]], 30)
    examples = {
        path: "inner" if at == "1" else "outer"
        for path, at in first_of_each(index, truth, 2, range(3)).items()
    }
    assert [each.label for each in index.label(examples)] == ["outer"] * 30 + ["inner"] * 30 + ["outer"] * 30


def test_a_fused_method_is_not_misled_by_one_large_class(tmp_path):
    index, truth = clusters(
        tmp_path, 7 * np.eye(8)[:3], [900, 10, 10], wide=lambda points, random: 1e3 * random.normal(points)
    )
    right, _ = outcome(index.label(first_of_each(index, truth, 4, range(3)), "points+wide"), truth)
    assert right.mean() > 0.99


def test_a_picture_that_two_files_hold_is_labelled_once(tmp_path):
    index, truth = clusters(tmp_path, 4 * np.eye(3), 10)
    examples = first_of_each(index, truth, 3, range(3))
    once, twice = index.label(examples), cbir.open_index([tmp_path / "i.h5"] * 2).label(examples)
    assert [(path, label, confidence == 1) for path, label, confidence in twice] == [
        (path, label, confidence == 1) for path, label, confidence in once
    ]
    assert twice.accuracy == once.accuracy


def test_one_example_a_label_is_enough_but_cannot_be_tested(tmp_path):
    index, truth = clusters(tmp_path, 20 * np.eye(4), 10)
    labelling = index.label(first_of_each(index, truth, 1, range(4)))
    right, confidence = outcome(labelling, truth)
    assert right.all()
    assert confidence.min() > 0.5
    assert (labelling.accuracy, labelling.confusions) == (None, [])


def test_a_descriptor_that_tells_nothing_gives_no_confidence(tmp_path):
    index, truth = clusters(tmp_path, np.zeros((3, 2)), 10, spread=0)
    labelling = index.label(first_of_each(index, truth, 3, range(3)))
    assert outcome(labelling, truth)[1].max() <= 1 / 3
    assert labelling.accuracy <= 1 / 3


@pytest.mark.parametrize("method", [None, "hsv166/chi2", "iccv", "wavelet", "blend+lbp"])
def test_any_method_labels_the_samples(index, method):
    truth = np.array([int(Path(path).stem) // 100 for path in index.paths])
    right, confidence = outcome(index.label(first_of_each(index, truth, 5, range(10)), method), truth)
    assert right.mean() > (0.15 if method == "wavelet" else 0.4)
    assert confidence[right].mean() > confidence[~right].mean()


def test_names_label_without_examples(toy_index):
    with cbir.open_index(toy_index) as index:
        for names in "red, green,blue,red,", ["left", "right"]:
            for path, label, confidence in index.label(names=names):
                assert label in Path(path).stem
                assert confidence > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either"),
        ({"examples": "corel", "names": "a,b"}, "either"),
        ({"names": " , "}, "such as cat,dog"),
        ({"names": "cat,dog"}, "-d siglip2"),
        ({"examples": "corel", "min_confidence": float("nan")}, "from 0 to 1"),
        ({"examples": {"0.jpg": "a", "1.jpg": "a"}}, "two labels or more"),
    ],
)
def test_bad_input(index, arguments, message):
    with pytest.raises(cbir.CbirError, match=message):
        index.label(**arguments)


def test_five_examples_a_class_label_corel(shared_data, tmp_path):
    paths = [
        shared_data / "corel1k" / f"{100 * kind + n}.jpg" for kind in range(10) for n in range(0, 100, 5)
    ]
    cbir.build_index(paths, tmp_path / "i.h5")
    index = cbir.open_index(tmp_path / "i.h5")
    truth = np.array([int(Path(path).stem) // 100 for path in index.paths])
    assert outcome(index.label(first_of_each(index, truth, 5, range(10))), truth)[0].mean() > 0.8


def test_examples_without_the_vector_are_left_out_and_counted(samples, tmp_path, caplog):
    for folder in "123":
        (tmp_path / "p" / folder).mkdir(parents=True)
        for name in f"{folder}00.jpg", f"{folder}01.jpg":
            (tmp_path / "p" / folder / name).write_bytes((samples / name).read_bytes())
    roots = [tmp_path / "p" / folder for folder in "123"]
    cbir.build_index(roots, tmp_path / "i.h5", ["hsv166"])
    roots[2].rename(tmp_path / "unplugged")
    cbir.build_index([], tmp_path / "i.h5", ["blend"])
    labelling = cbir.open_index(tmp_path / "i.h5").label("folders")
    assert [each.label for each in labelling] == ["1", "1", "2", "2"]
    assert "left out 2 examples without blend" in caplog.text
