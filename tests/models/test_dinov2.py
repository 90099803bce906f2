"""The real model, with transformers as the oracle."""

import numpy as np
import pytest
from model_kit import downloaded, embed, need
from PIL import Image

from cbir import threads
from cbir.descriptors import Descriptor
from cbir.errors import UsageError
from cbir.images.decode import load
from cbir.models import runtime
from cbir.models.dinov2 import DINOV2


@pytest.fixture(scope="module")
def dinov2(own_cache):
    downloaded(DINOV2)
    return Descriptor("dinov2")


@pytest.fixture(scope="module")
def oracle():
    need("torch", "transformers")
    import torch
    from transformers import Dinov2Model

    model = Dinov2Model.from_pretrained(downloaded(DINOV2))

    def vectors(pictures, side):
        pixels = np.array([each.image.resize((side, side), Image.Resampling.BICUBIC) for each in pictures])
        values = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with torch.inference_mode():
            tokens = model(torch.from_numpy(values).float().permute(0, 3, 1, 2)).pooler_output
        return torch.nn.functional.normalize(tokens).numpy()

    return vectors


def test_the_identity_that_indexes_hold(dinov2):
    assert dinov2.weights == "f1e54e2cae22243d"
    assert not dinov2.reads_text


@pytest.mark.parametrize("side", [154, 224])
def test_int8_is_close_to_transformers(dinov2, oracle, pictures, side):
    vectors = embed(Descriptor(f"dinov2:side={side}"), pictures)
    assert vectors.shape == (len(pictures), dinov2.dimensions)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-6)
    assert (vectors * oracle(pictures, side)).sum(axis=1).min() > 0.98


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_batched_float_graph_of_a_gpu_matches_transformers(dinov2, oracle, pictures, list_gpu):
    list_gpu(starts=True)
    np.testing.assert_allclose(embed(Descriptor("dinov2"), pictures), oracle(pictures, 154), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_an_unusable_gpu_falls_back_to_int8(dinov2, pictures, list_gpu):
    expected = embed(dinov2, pictures)
    list_gpu(starts=False)
    np.testing.assert_array_equal(embed(Descriptor("dinov2"), pictures), expected)


def test_a_vector_depends_on_neither_its_batch_nor_the_threads(dinov2, pictures, monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 1)
    monkeypatch.setattr(runtime, "PACK_AFTER", 0)
    together = embed(dinov2, pictures)
    monkeypatch.setattr(runtime, "PACK_AFTER", 1000)
    monkeypatch.setattr(threads, "count", lambda: 3)
    np.testing.assert_array_equal([dinov2(picture) for picture in pictures], together)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (40, 40)])
def test_flat_and_tiny_pictures_have_unit_vectors(dinov2, shape):
    assert np.linalg.norm(dinov2(load(np.zeros(shape, np.uint8), 256))) == pytest.approx(1)


def test_no_two_products_can_saturate_16_bits(dinov2):
    import onnx

    constants = onnx.load(runtime.load(DINOV2).folder / "image-int8.onnx").graph.initializer
    weights = [onnx.numpy_helper.to_array(c) for c in constants if c.data_type == onnx.TensorProto.INT8]
    assert 2 * 255 * max(np.abs(each.astype(np.int16)).max().item() for each in weights) < 2**15


@pytest.mark.parametrize(("side", "advice"), [(150, "multiple of 14"), (14, "from 56"), (1400, "to 518")])
def test_bad_sides_are_refused(side, advice):
    with pytest.raises(UsageError, match=advice):
        Descriptor(f"dinov2:side={side}")


def test_netvlad_pools_the_patches_that_transformers_gives(dinov2, pictures):
    need("torch", "transformers")
    import torch
    from transformers import Dinov2Model

    descriptor = Descriptor("netvlad")
    values = (np.array([descriptor.start(each) for each in pictures]) / 255 - [0.485, 0.456, 0.406]) / [
        0.229,
        0.224,
        0.225,
    ]
    with torch.inference_mode():
        model = Dinov2Model.from_pretrained(downloaded(DINOV2))
        tokens = model(torch.from_numpy(values).float().permute(0, 3, 1, 2)).last_hidden_state.numpy()
    expected = descriptor.family.batch(tokens).reshape(len(pictures), descriptor.dimensions)
    likeness = embed(descriptor, pictures) @ expected.T
    assert likeness.diagonal().min() > 0.95
    assert likeness[~np.eye(len(pictures), dtype=bool)].max() < 0.7


def test_netvlad_has_a_graph_and_an_identity_of_its_own(dinov2, pictures):
    before, netvlad = dinov2(pictures[0]), Descriptor("netvlad:side=56")
    assert netvlad(pictures[0]).shape == (4096,)
    assert netvlad.weights.startswith(dinov2.weights)
    assert netvlad.weights != dinov2.weights
    runtime._network.cache_clear()
    np.testing.assert_array_equal(Descriptor("dinov2")(pictures[0]), before)
