"""dinov2 and siglip2, beside transformers in float32.

The peer needs PyTorch and transformers.
"""

import csv
import re
import time

import numpy as np
from PIL import Image

import cbir
from benchmarks import inputs
from benchmarks.commands import one_shot
from benchmarks.harness import CBIR, PEERS, command, comparisons, faster, missed, race, row, under, watched
from benchmarks.indexing import INDEX, forget, index
from cbir.descriptors import Descriptor
from cbir.models.siglip2 import SIGLIP2
from cbir.search.words import LEAST_FITTING_LOGIT

THINGS = (
    "airplane, baby, banana, beach, bicycle, boat, bridge, bus, cactus, cake, camel, canoe, castle, cat, church, cow, "
    "dog, dolphin, drum, elephant, fountain, frisbee, giraffe, guitar, helicopter, horse, kangaroo, kite, ladder, "
    "laptop, lighthouse, lion, microscope, monkey, motorcycle, mountain, owl, panda, penguin, piano, pizza, pool, "
    "pyramid, rabbit, shark, sheep, skateboard, snake, snowboard, spider, submarine, surfboard, swing, tent, tiger, "
    "tractor, train, truck, turtle, umbrella, violin, volcano, waterfall, whale, windmill, zebra"
)


def main():
    comparisons()
    dinov2()
    siglip2()


def dinov2():
    folder, outside = inputs.small(500), inputs.photos("ukbench1000")[0]
    cbir.describe(outside, "dinov2")  # Downloads and converts the model.
    ours, theirs = race(
        index(folder, "dinov2"), command(*PEERS, "transformers", folder), rounds=1, warm=False
    )
    faster("`dinov2`: indexing 500 JPEGs", ours, "transformers at 224 px", theirs, 4)
    forget()
    under("`dinov2`: a worker", watched(CBIR, "index", folder, "-i", INDEX, "-d", "dinov2")[2], 300)
    one_shot("`dinov2`: `query` with an outside image", CBIR, "query", outside, "-i", INDEX, target=5)


def siglip2(count=500):
    """On the first `count` photos of `captioned`. cbir's time is a whole process; the peer's leaves out loading."""
    photos = inputs.photos("captioned")[:count]
    place = {photo.name: number for number, photo in enumerate(photos)}
    with (inputs.DATA / "captioned.tsv").open(encoding="utf-8") as file:
        lines = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        captions, right = zip(
            *((line["text"], place[line["image"]]) for line in lines if line["image"] in place), strict=True
        )

    texts = Descriptor("siglip2").describe_texts(captions)  # Downloads and converts the model.
    forget()
    ours, _, worker = watched(CBIR, "index", *photos, "-i", INDEX, "-d", "siglip2")
    with cbir.open_index(INDEX) as opened:
        pictures = opened.vectors("siglip2")
    nothing_fits(pictures, captions, texts)
    their_pictures, their_texts, theirs = with_transformers(photos, captions)

    faster(f"`siglip2`: indexing {len(photos)} JPEGs", ours, "transformers", theirs, 5)
    under("`siglip2`: a worker", worker, 400)
    one_shot("`query --text`", CBIR, "query", "--text", "a dog on a beach", "-i", INDEX, target=5)
    for what, cosines in ("pictures", pictures * their_pictures), ("texts", texts * their_texts):
        mean = cosines.sum(axis=1).mean()
        row(f"Mean cosine to float32, {what}", f"{mean:.4f}", "", "", "≥ 0.99" + missed(mean < 0.99))
    first, their_first = (
        np.mean(scores.argmax(axis=1) == right)
        for scores in (texts @ pictures.T, their_texts @ their_pictures.T)
    )
    row(
        f"The right photo is first, for {len(captions):,} captions",
        f"{first:.3f}",
        f"transformers: {their_first:.3f}",
        f"{first - their_first:+.3f}",
        "≥ −0.015" + missed(first < their_first - 0.015),
    )


def nothing_fits(pictures, captions, texts):
    """How often `--text` says so. A thing is present if three captions name it, and absent if none does."""
    siglip, things = Descriptor("siglip2"), THINGS.split(", ")
    scale, bias = siglip.logits
    vectors = siglip.describe_texts([f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}" for thing in things])
    mentions = np.array(
        [sum(bool(re.search(rf"(?i)\b{thing}s?\b", each)) for each in captions) for thing in things]
    )
    cases = (
        ("captions", texts),
        ("present things", vectors[mentions >= 3]),
        ("absent things", vectors[mentions == 0]),
    )
    for what, queries in cases:
        is_poor = scale * (queries @ pictures.T).max(axis=1) + bias < LEAST_FITTING_LOGIT
        row(f"Told that nothing fits, of {len(queries):,} {what}", f"{is_poor.mean():.1%}", "", "", "")


def with_transformers(photos, captions):
    """The unit vectors of the photos and of the captions, and the seconds that the photos took."""
    import torch
    from transformers import AutoModel, AutoProcessor

    processor = AutoProcessor.from_pretrained(SIGLIP2.repository, revision=SIGLIP2.revision)
    model = AutoModel.from_pretrained(SIGLIP2.repository, revision=SIGLIP2.revision).eval()

    def vectors(tower, items, prepare):
        with torch.inference_mode():
            batches = (prepare(items[start : start + 16]) for start in range(0, len(items), 16))
            pooled = torch.cat([tower(**batch).pooler_output for batch in batches])
        return torch.nn.functional.normalize(pooled).numpy()

    def pixels(files):
        return processor(images=[Image.open(file).convert("RGB") for file in files], return_tensors="pt")

    def tokens(texts):
        shape = {"padding": "max_length", "max_length": 64, "truncation": True}
        return processor(text=[text.lower() for text in texts], return_tensors="pt", **shape)

    start = time.perf_counter()
    pictures = vectors(model.vision_model, photos, pixels)
    seconds = time.perf_counter() - start
    return pictures, vectors(model.text_model, captions, tokens), seconds
