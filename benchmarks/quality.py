"""Retrieval quality."""

from importlib.util import find_spec

import cbir
from benchmarks import inputs
from benchmarks.harness import header, row

NEURAL = ["dinov2", "siglip2", "dinov2+siglip2"] if find_spec("onnxruntime") else []


def scores(method, **options):
    """Corel-1K's mAP and P@20, and UKBench's N-S."""
    corel, ukbench = (
        cbir.evaluate(
            cbir.open_index(inputs.indexed(inputs.DATA / folder, *method.split("+"))),
            truth,
            [method],
            k=[20],
            **options,
        )[0].measures
        for folder, truth in [("corel1k", "corel"), ("ukbench1000", "ukbench")]
    )
    return f"{corel['mAP']:.3f}", f"{corel['P@20']:.3f}", f"{ukbench['N-S']:.2f}"


def main():
    header("Method", "Corel-1K mAP", "P@20", "UKBench-1000 N-S")
    for method in ["hsv166", "blend", *NEURAL]:
        for rerank in [None, "expand", "diffusion"] if method == "blend" else [None]:
            row(f"`{method}`" + f", {rerank}" * bool(rerank), *scores(method, rerank=rerank))
    print()
    header("One round of feedback on the top 20", "Residual mAP without", "With", "Gain")
    for method in "hsv166", "blend", "hsv166+lbp":
        index = cbir.open_index(inputs.indexed(inputs.DATA / "corel1k", *method.split("+")))
        without, with_feedback = (
            result.measures["mAP"] for result in cbir.evaluate(index, "corel", [method], feedback=1)
        )
        row(f"`{method}`", f"{without:.3f}", f"{with_feedback:.3f}", f"{with_feedback - without:+.3f}")
