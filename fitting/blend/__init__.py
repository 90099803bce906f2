"""Fitting the weights of the `blend` descriptor.

No labels are used. The photos are 3,072 of Caltech-101, collected by Li Fei-Fei, Marco Andreetto, Marc'Aurelio Ranzato
and Pietro Perona. They are mostly of single objects, with few landscapes and no class of portraits. No weight was
fitted on Corel-1K or UKBench, but the design was chosen from about 110 variants by their scores on those two.

1. `views`: each photo gives 12 scenes, which are itself and crops that may be turned, relit or overlaid with part of
   another photo. Cut-outs and clip art get a quarter of the weight of a photo.
2. `teachers` and `student`: two pretrained models describe each cell of a 4×4 grid on each scene. They are Meta's
   DINOv2-small (facebook/dinov2-small) and Microsoft's ResNet-18 (microsoft/resnet-18), which was trained on ImageNet.
   The small network is trained to predict their outputs. None of their weights is shipped.
3. `projection`: the matrix keeps the directions in which unrelated scenes differ much and related ones little. A scene
   is related to its edited copy, and to the five scenes of other photos that DINOv2 finds nearest. The matrix for grey
   pictures is a ridge regression from grey scenes to their vectors in colour.
4. `colors`: for `query --color`, two more ridge regressions predict a scene's `hsv166` and `lch` histograms from its
   vector. They are in a file of their own, since no stored vector depends on them.

To fit it again, run these in a checkout:

    pip install -e '.[ci]'                                     # for torch and transformers
    python -m fitting.blend FOLDER --cache /tmp/blend-fit      # writes cbir/descriptors/blend/learned.npy, or -o FILE
    python -m fitting.blend.colors FOLDER                      # writes cbir/descriptors/blend/colors.npy
    PYTHONPATH=.:tests python tests/descriptors/test_blend.py  # stores the vectors that the tests expect

The shipped weights come from the default `--seed` and `--steps`. A run takes about 23 minutes on one core with bfloat16
instructions, and longer without them. One machine gives the same file each time; another processor rounds differently.

`--cache` keeps the teachers' outputs and the trained network (2.3 GB), so that refitting after a change to the
histograms or matrices takes under two minutes. Empty it after changing the photos, the scenes or the network.

An index records a hash of `learned.npy`, and refuses to mix vectors made with different weights. After fitting, update
that hash in `tests/descriptors/test_blend.py`; the failing test prints the new one.
"""
