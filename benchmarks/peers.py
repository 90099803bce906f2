"""What people use now, as whole programs: `python peers.py opencv|transformers FOLDER`."""

import os
import sys
from multiprocessing import Pool


def opencv(path):
    histogram = cv2.calcHist(
        [cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2HSV)],
        [0, 1, 2],
        None,
        [18, 3, 3],
        [0, 180, 0, 256, 0, 256],
    )
    return histogram.ravel() / histogram.sum()


def with_transformers(paths):
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    with torch.inference_mode():
        for start in range(0, len(paths), 16):
            model(
                **processor(
                    [Image.open(path).convert("RGB") for path in paths[start : start + 16]],
                    return_tensors="pt",
                )
            )


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    paths = [os.path.join(top, file) for top, _, files in os.walk(folder) for file in files]
    if name == "transformers":
        with_transformers(paths)
    else:
        import cv2

        cv2.setNumThreads(1)
        with Pool(len(os.sched_getaffinity(0))) as pool:
            pool.map(opencv, paths)
