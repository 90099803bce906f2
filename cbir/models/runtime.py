"""Running a converted model: pictures on a GPU where ONNX Runtime has one, and everything else on the CPU."""

import json
import os
import platform
import sys
import threading
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from functools import cache, cached_property
from typing import Any

import numpy as np

from cbir import threads
from cbir.arrays import Array, Bytes, Floats, Ints
from cbir.errors import CbirError, UsageError, missing_extra
from cbir.models import Model
from cbir.models.cache import IMAGE, IMAGE_FOR_GPU, LOGITS, TEXT, TOKENIZER, Converted, converted
from cbir.models.folders import folder_of

CPU = "CPUExecutionProvider"
# Named one by one, since the runtime also lists providers that compute on someone else's machine.
GPUS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")
GPU_BATCH = 32
PACK_AFTER = 16
"""Repacking a graph's weights for the CPU pays for itself in about this many inputs, so one query skips it."""
# Repacking changes no number on x86. On ARM it selects other kernels, so there it is done from the first input.
_X86 = ("x86_64", "AMD64", "amd64")
_ONE_GPU_RUN = threading.Lock()  # DirectML allows one run at a time, and stalls if two sessions run at once.


def load(model: Model, folders: tuple[str, ...] = ()) -> "Network":
    """The model's network, downloaded and converted if need be. No graph is opened until it is run."""
    gpus = _gpus(model)
    return _network(model, converted(model, folder_of(model, folders), gpu=bool(gpus)), gpus)


@cache  # Descriptors with the same weights share their sessions.
def _network(model: Model, weights: Converted, gpus: tuple[str, ...]) -> "Network":
    return Network(model, weights, gpus)


class Network:
    """A model with its weights chosen. It gives float32 vectors of unit length, and threads may share it."""

    def __init__(self, model: Model, weights: Converted, gpus: tuple[str, ...]) -> None:
        self.model = model
        self.identity, self.folder = weights
        self._gpus = gpus
        self._sessions: dict[tuple[str, bool, int, int], Any] = {}
        self._inputs_seen: Counter[str] = Counter()
        self._opening = threading.Lock()

    def embed_pictures(self, pixels: Bytes) -> Floats:
        """The (N, D) vectors of (N, H, W, 3) pictures."""
        if self._gpus and (session := self._session(IMAGE_FOR_GPU, len(pixels))):
            with _ONE_GPU_RUN:
                return self._run(session, "pixels", pixels, GPU_BATCH)
        return self._run(self._session(IMAGE, len(pixels)), "pixels", pixels)

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """The (N, D) vectors of N texts."""
        return self._run(self._session(TEXT, len(texts)), "tokens", self.tokenize(texts))

    def tokenize(self, texts: Sequence[str]) -> Ints:
        """(N, text_length) tokens: as many of each text's as fit, an end marker, and then padding."""
        tokens = np.full((len(texts), self.model.text_length), self._tokenizer.pad_id(), np.int64)
        for row, text in zip(tokens, texts, strict=True):
            kept = [*self._encode(text)[: len(row) - 1], self._tokenizer.eos_id()]
            row[: len(kept)] = kept
        return tokens

    def unread(self, text: str) -> str:
        """The end of `text` that does not fit, or ""."""
        return str(self._tokenizer.decode(self._encode(text)[self.model.text_length - 1 :])).strip()

    @cached_property
    def logits(self) -> tuple[float, float]:
        """The scale and bias that turn the cosine of a text and a picture into a logit."""
        try:
            scale, bias = json.loads((self.folder / LOGITS).read_bytes())
        except (OSError, ValueError) as error:
            raise self._damaged(error) from error
        return scale, bias

    def _encode(self, text: str) -> list[int]:
        """The model was trained on lower case. Nor should spacing or the way to type an accent matter."""
        try:
            plain = unicodedata.normalize("NFC", " ".join(text.lower().split())).encode()
        except UnicodeEncodeError:
            raise UsageError(
                f"the text {text!a} is not valid Unicode; is the terminal set to UTF-8?"
            ) from None
        return list(self._tokenizer.encode(plain))

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            from sentencepiece import SentencePieceProcessor

            return SentencePieceProcessor(model_proto=(self.folder / TOKENIZER).read_bytes())
        except ModuleNotFoundError:
            raise missing_extra(self.model.name, "neural") from None
        except (OSError, RuntimeError) as error:
            raise self._damaged(error) from error

    def _run(self, session: Any, name: str, inputs: Array, step: int = 1) -> Floats:
        """Run `step` inputs at a time. An int8 graph takes one, since the inputs of a run share their scales."""
        runs = (session.run(None, {name: inputs[at : at + step]}) for at in range(0, len(inputs), step))
        try:
            vectors: Floats = np.concatenate([outputs[0] for outputs in runs])
        except Exception as error:  # The runtime's errors share no other base.
            advice = "if memory ran out, use fewer jobs"
            raise CbirError(f"{self.model.name} failed; {advice} ({_one_line(error)})") from error
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _session(self, graph: str, inputs: int) -> Any:
        """The session in which to run `inputs` inputs, or None if the graph needs a GPU and none starts."""
        with self._opening:
            self._inputs_seen[graph] += inputs
            may_wait = graph != IMAGE_FOR_GPU and platform.machine() in _X86
            packed = not may_wait or self._inputs_seen[graph] > PACK_AFTER
            # A forked child cannot use its parent's session.
            key = graph, packed, threads.count(), os.getpid()
            if key not in self._sessions:
                self._sessions[key] = self._open(graph, packed)
            return self._sessions[key]

    def _open(self, graph: str, packed: bool) -> Any:
        runtime = _runtime(self.model)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads.count()
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # DirectML cannot use it.
        # The graph is written in fused operators, so the optimiser would only add to a query's time.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.disable_prepacking", "0" if packed else "1")
        gpus = self._gpus if graph == IMAGE_FOR_GPU else ()
        try:
            with redirect_stdout(sys.stderr) if gpus else nullcontext():  # It prints why it gave up on a GPU.
                session = runtime.InferenceSession(
                    _BytesPath(self.folder / graph),
                    options,
                    providers=[*gpus, CPU],
                    enable_fallback=bool(gpus),
                )
        except Exception as error:
            raise self._damaged(error) from error
        session.disable_fallback()
        # A GPU build lists its provider even where there is no card.
        return None if gpus and session.get_providers() == [CPU] else session

    def _damaged(self, error: Exception) -> CbirError:
        return CbirError(f"cannot load {self.folder}; delete it to have it made again ({_one_line(error)})")


class _BytesPath:
    """A path as bytes, for ONNX Runtime: it refuses a `str` that is not UTF-8, and reads `bytes` as a model."""

    def __init__(self, path: os.PathLike[str]) -> None:
        self._path = os.fsencode(path)

    def __fspath__(self) -> bytes:
        return self._path


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _gpus(model: Model) -> tuple[str, ...]:
    available = _runtime(model).get_available_providers()
    return tuple(provider for provider in GPUS if provider in available)


def _runtime(model: Model) -> Any:
    # Unless this is set before its import, the runtime starts a thread that reports usage to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise missing_extra(model.name, "neural") from None
    return onnxruntime
