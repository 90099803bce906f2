"""Extraction, encoding, voting and geometry, each against a slow and plain way to do the same."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import cbir
from cbir.descriptors.keypoints import KEYPOINTS, keypoints, records
from cbir.descriptors.keypoints.sift import MIRROR, count_pieces, sift, sift_in_pieces
from cbir.descriptors.keypoints.vocabulary import BRANCHES, FILE, LEAVES, WORDS, vocabulary
from cbir.images.decode import load
from cbir.images.pixels import reduced as size_at
from cbir.keypoints import features, geometry, overlap, voting
from cbir.metrics.k_means import k_means
from cbir.store.inverted import InvertedFile
from fitting.vocabulary import principal_axes


@pytest.fixture(scope="module")
def picture(samples):
    return load(samples / "200.jpg", 400)


def test_vectors_are_those_of_opencvs_own_sift(picture):
    ours = sift(picture, KEYPOINTS)
    found, histograms = cv2.SIFT.create(contrastThreshold=0.015, sigma=1.5).detectAndCompute(
        np.asarray(picture.image.convert("L")), None
    )
    cosines = ours.vectors @ np.sqrt(histograms / histograms.sum(axis=1, keepdims=True)).T
    apart = np.linalg.norm(ours.points - cv2.KeyPoint.convert(found)[cosines.argmax(axis=1)], axis=1)
    assert np.median(cosines.max(axis=1)) > 0.98
    assert np.mean(apart < 1) > 0.9


def test_a_mirror_image_has_the_same_words_in_the_other_hand(picture):
    mirrored = load(ImageOps.mirror(picture.image), 400)
    one, other = sift(picture, KEYPOINTS), sift(mirrored, KEYPOINTS)
    twins = (one.vectors[:, MIRROR] @ other.vectors.T).argmax(axis=1)
    assert np.median(one.points[:, 0] + other.points[twins, 0]) == pytest.approx(picture.width, abs=0.05)
    ours, theirs = keypoints(picture).features, keypoints(mirrored).features[twins]
    assert np.mean((ours["word"] == theirs["word"]) & ((ours["frame"] ^ theirs["frame"])[:, 3] >= 128)) > 0.6


def test_strong_texture_in_one_corner_does_not_take_every_keypoint():
    noise = cv2.resize(
        np.random.default_rng(0).normal(size=(75, 100)), (400, 300), interpolation=cv2.INTER_CUBIC
    )
    noise[:, :130] *= 4
    points = sift(load((128 + 12 * noise).clip(0, 255).astype(np.uint8), 0), 200).points
    assert np.mean(points[:, 0] > 135) > 0.2


def test_a_huge_working_size_is_reduced_and_keeps_its_coordinates():
    pixels = np.zeros((300, 2100), np.uint8)
    cv2.circle(pixels, (1800, 150), 30, 255, -1)
    assert sift(load(pixels, 0), 1).points[0] == pytest.approx((1800.5, 150.5), abs=1)


@pytest.mark.parametrize("is_tall", [True, False])
def test_the_keypoints_of_a_long_pictures_pieces_are_placed_in_the_whole(is_tall):
    pixels, centres = np.zeros((100, 1100), np.uint8), [(130, 50), (400, 30), (700, 70), (980, 50)]
    for centre in centres:
        cv2.circle(pixels, centre, 12, 255, -1)
    points = sift_in_pieces(load(pixels.T if is_tall else pixels, 0), 1).points
    assert (points[:, ::-1] if is_tall else points) == pytest.approx(np.add(centres, 0.5), abs=1)


def test_a_picture_of_up_to_three_to_one_is_one_piece_at_any_working_size():
    for breadth in range(1, 3000, 7):
        sizes = [size_at((3 * breadth, breadth), size) for size in (0, 128, 400, 800)]
        assert list(map(count_pieces, sizes)) == [1] * 4
    assert count_pieces((768, 8192)) == 4


def test_words_are_the_nearest_leaves_of_the_nearest_branch(picture):
    learned = vocabulary()
    reduced = learned.reduce(sift(picture, KEYPOINTS).vectors)[:40]
    words, mirrored, squares = learned.nearest_words(reduced)
    for vector, word, is_mirrored, square in zip(reduced, words, mirrored, squares, strict=True):
        hands = np.array([vector, vector * learned.mirror])
        hand, branch = divmod(np.linalg.norm(hands[:, None] - learned.branches, axis=2).argmin(), BRANCHES)
        distances = ((hands[hand] - learned.leaves[branch]) ** 2).sum(axis=1)
        assert (word, is_mirrored) == (branch * LEAVES + distances.argmin(), hand)
        assert square == pytest.approx(distances.min(), abs=1e-3)
    assert (learned.nearest_words(reduced, 10)[2][:, 0] <= squares[:, 0] + 1e-4).all()


def test_records_give_back_the_keypoints_and_the_thumbnail(picture):
    stored, found = keypoints(picture), sift(picture, KEYPOINTS)
    back = features.of_records(*stored, complex(records.extent_of(picture.image.size)))
    assert abs(back.frames.points * picture.width - found.points @ (1, 1j)).max() < 0.75
    assert 2**back.frames.octaves * picture.width == pytest.approx(found.sizes, rel=0.025)
    assert np.cos(back.frames.angles - found.angles).min() > 0.999
    reduced = vocabulary().reduce(found.vectors)
    assert ((back.vectors - reduced) ** 2).sum() < 0.45 * vocabulary().nearest_words(reduced)[
        2
    ].sum()  # Far nearer than the words alone.
    assert (
        abs(
            back.grey
            - np.asarray(picture.image.convert("L").resize((32, 32), Image.Resampling.BILINEAR), int)
        ).max()
        <= 2
    )


def test_votes_are_the_postings_near_in_hamming_distance(picture, samples, monkeypatch):
    monkeypatch.setattr(voting, "_POSTINGS_AT_ONCE", 16)
    stored = [cbir.describe(samples / f"{number}.jpg", "keypoints") for number in (205, 500, 202)]
    files = [
        InvertedFile.of(np.concatenate(some), np.array(list(map(len, some))), WORDS)
        for some in (stored[:2], stored[2:])
    ]
    query = features.of_picture(picture)
    voters, codes = voting._probes(query, files)
    wanted = []
    for row, theirs in enumerate(stored):
        for visit, posting in np.argwhere(codes.words[:, None] == theirs["word"]):
            head = int(codes.heads[visit] ^ theirs["head"][posting]).bit_count()
            tail = int(codes.tails[visit] ^ theirs["tail"][posting]).bit_count()
            if head <= voting._HEAD_BITS and head + tail <= voting._BITS:
                wanted.append([row, voters[visit], *theirs["frame"][posting]])
    (votes,) = voting.vote(query, files)
    assert len(wanted) > 100
    assert sorted(np.column_stack(votes[:3]).tolist()) == sorted(wanted)


def test_bisection_finds_a_rows_postings():
    rng = np.random.default_rng(0)
    stored = np.zeros(900, records.RECORD)
    stored["word"] = rng.geometric(0.05, 900)
    # As the thumbnails' words do, this keeps the last list of the search from being last.
    stored["word"][-1] = 999
    file = InvertedFile.of(stored, np.full(30, 30), 1000)
    for row in range(30):
        words, postings = voting._postings_of(file, row, slice(3, 200))
        assert words.tolist() == sorted(
            set(stored["word"][30 * row : 30 * row + 30].tolist()) & set(range(3, 200))
        )
        assert (file.rows[postings] == row).all()


def test_the_overlap_holds_just_the_points_that_both_pictures_show():
    rng, extent, query_extent = np.random.default_rng(0), 1 + 0.7j, 0.6 + 1j
    points = rng.random(2000) + 0.7j * rng.random(2000)
    for _ in range(30):
        inverse = np.eye(3) + rng.normal(0, 0.4, (3, 3))
        own, depth = (
            geometry.transform(inverse, points),
            inverse[2] @ [points.real, points.imag, np.ones(2000)],
        )
        shown = (own.real > 0) & (own.real < 0.6) & (own.imag > 0) & (own.imag < 1) & (depth > 0)
        if shown.any():
            alignment = geometry.Alignment(np.linalg.inv(inverse) * rng.normal(), [], points[shown], [])
            corners = overlap.overlap(alignment, (0j, query_extent), (0j, extent))
            assert overlap.within(corners, points).tolist() == shown.tolist()


def test_vlad_is_the_normalised_sum_of_residuals(picture, samples):
    learned, sums = vocabulary(), np.zeros((BRANCHES, 32))
    for vector in learned.reduce(sift(picture, KEYPOINTS).vectors):
        residuals = np.vstack([vector - learned.branches, vector * learned.mirror - learned.branches])
        nearest = np.linalg.norm(residuals, axis=1).argmin()
        sums[nearest % BRANCHES] += residuals[nearest, :32]
    sums = np.array([each / (np.linalg.norm(each) or 1) for each in sums]).ravel()
    ours = cbir.describe(picture.image, "vlad")
    assert ours == pytest.approx(sums / np.linalg.norm(sums), abs=1e-5)
    assert ours @ cbir.describe(ImageOps.mirror(picture.image).rotate(90, expand=True), "vlad") > 0.7
    assert abs(ours @ cbir.describe(samples / "500.jpg", "vlad")) < 0.2
    assert not cbir.describe(Image.new("RGB", (50, 50)), "vlad").any()


def test_sizes():
    assert FILE.stat().st_size < 3e6
    assert KEYPOINTS * (records.RECORD.itemsize - 2 + 4) + records.THUMBNAIL.itemsize < 11_100
    assert vocabulary().leaves.shape[:2] == (BRANCHES, WORDS // BRANCHES)


def test_fitting_finds_axes_that_a_mirror_only_negates(picture):
    vectors = sift(picture, KEYPOINTS).vectors
    mean, axes, mirror = principal_axes(vectors)
    assert (vectors[:, MIRROR] - mean) @ axes == pytest.approx((vectors - mean) @ axes * mirror, abs=1e-3)


def test_fitting_takes_mirror_images_for_one_cluster():
    rng, mirror = np.random.default_rng(0), np.float32([1, -1])
    vectors = np.repeat([[0, 3], [0, -3], [9, 5], [9, -5]], 50, axis=0) + rng.normal(0, 0.1, (200, 2))
    centres = abs(k_means(vectors, 2, 10, rng, mirror))
    assert centres[centres[:, 0].argsort()] == pytest.approx(np.array([[0, 3], [9, 5]]), abs=0.1)
