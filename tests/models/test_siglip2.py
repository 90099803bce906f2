"""The real model, with transformers as the oracle of both towers and of the tokeniser."""

import os
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from model_kit import downloaded, embed, need

from cbir import threads
from cbir.descriptors import Descriptor
from cbir.errors import UsageError
from cbir.models import runtime
from cbir.models.siglip2 import SIGLIP2

CAPTIONS = [
    "An astronaut in an orange suit",
    "eine getigerte Katze",
    "一杯咖啡",
    "человек с камерой на штативе",
]
"""One for each of the pictures."""
LONG = "one red " * 31 + "and a blue bicycle"


@pytest.fixture(scope="module")
def siglip2(own_cache):
    downloaded(SIGLIP2)
    return Descriptor("siglip2")


@pytest.fixture(scope="module")
def tokenize():
    need("transformers")
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(downloaded(SIGLIP2, "tokenizer.json", "tokenizer_config.json"))
    shape = {"padding": "max_length", "max_length": 64, "truncation": True, "return_tensors": "np"}
    return lambda texts: tokenizer([text.lower() for text in texts], **shape)["input_ids"]


@pytest.fixture(scope="module")
def oracle(pictures, tokenize):
    """The reference's vectors and logits for the pictures and their captions."""
    need("torch")
    import torch
    from transformers import SiglipModel

    pixels = np.array([picture.image.resize((224, 224), resample=2) for picture in pictures])
    with torch.inference_mode():
        return SiglipModel.from_pretrained(downloaded(SIGLIP2))(
            input_ids=torch.from_numpy(tokenize(CAPTIONS)),
            pixel_values=torch.from_numpy(pixels / 127.5 - 1).float().permute(0, 3, 1, 2),
        )


@pytest.fixture(scope="module")
def vectors(siglip2, pictures):
    return embed(siglip2, pictures)


def test_the_image_tower_is_close_to_transformers(vectors, oracle):
    assert (vectors * oracle.image_embeds.numpy()).sum(axis=1).min() > 0.99


def test_the_text_tower_is_close_to_transformers(siglip2, oracle):
    assert (siglip2.describe_texts(CAPTIONS) * oracle.text_embeds.numpy()).sum(axis=1).min() > 0.997


def test_the_logits_match_transformers(siglip2, oracle):
    scale, bias = siglip2.logits
    cosines = (oracle.text_embeds @ oracle.image_embeds.T).numpy()
    np.testing.assert_allclose(scale * cosines + bias, oracle.logits_per_text, atol=1e-3)


def test_the_tokeniser_matches_transformers(siglip2, tokenize):
    texts = [*CAPTIONS, LONG, "", "Dog's 2nd B-day!!", "كلب على الشاطئ", "समुद्र", "🐕🏖️ 𒀀", "<b>bold</b> İß"]
    np.testing.assert_array_equal(runtime.load(SIGLIP2).tokenize(texts), tokenize(texts))


def test_words_in_any_language_find_their_picture(siglip2, vectors):
    assert (siglip2.describe_texts(CAPTIONS) @ vectors.T).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_case_spacing_and_decomposed_accents_make_no_difference(siglip2):
    typed = ["un café noir", "  Un\tCAFÉ\u00a0 noir\r\n", unicodedata.normalize("NFD", "un café noir")]
    assert len(np.unique(runtime.load(SIGLIP2).tokenize(typed), axis=0)) == 1


def test_a_typed_end_marker_is_ordinary_text(siglip2):
    (tokens,) = runtime.load(SIGLIP2).tokenize(["a <eos> b <pad>"])
    assert np.flatnonzero(tokens == 1).tolist() == [np.count_nonzero(tokens) - 1]


def test_bytes_that_are_not_text_are_refused(siglip2):
    with pytest.raises(UsageError, match="not valid Unicode"):
        siglip2.describe_texts([os.fsdecode(b"caf\xe9")])


def test_only_text_past_the_limit_gets_a_notice(siglip2):
    (notice,) = siglip2.text_notices(["a dog", LONG.removesuffix(" a blue bicycle"), LONG])
    assert "too long for siglip2" in notice
    assert "'a blue bicycle'" in notice


def test_a_vector_depends_on_neither_its_batch_nor_the_threads(siglip2, pictures, vectors, monkeypatch):
    texts = siglip2.describe_texts(CAPTIONS)
    monkeypatch.setattr(threads, "count", lambda: 3)
    monkeypatch.setattr(runtime, "PACK_AFTER", 0)
    np.testing.assert_array_equal(siglip2(pictures[2]), vectors[2])
    np.testing.assert_array_equal(siglip2.describe_texts(CAPTIONS[2:3])[0], texts[2])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_text_needs_neither_the_image_tower_nor_the_whole_token_table(siglip2, tmp_path):
    folder = runtime.load(SIGLIP2).folder
    (copy := tmp_path / "cbir" / "siglip2" / folder.name).mkdir(parents=True)
    for file in folder.iterdir():
        (copy / file.name).touch() if file.name.startswith("image") else os.link(file, copy / file.name)
    program = (
        "from cbir.descriptors import Descriptor; Descriptor('siglip2').describe_texts(['a dog']); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", program], env=environment))
    assert peak < 256_000 * 768 * 2, "less than the table alone"
    for file in copy.iterdir():
        file.unlink()


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_batched_float_graph_of_a_gpu_matches_transformers(siglip2, oracle, pictures, list_gpu):
    list_gpu(starts=True)
    np.testing.assert_allclose(embed(Descriptor("siglip2"), pictures[:2]), oracle.image_embeds[:2], atol=1e-5)
