"""The target's features on disk: one file for each text, named by its tokens, so that a corpus may grow."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hunch import Error, FeatureReader, Model
from hunch.train.corpus import Text
from hunch.train.files import replacing, restrict_to_owner
from hunch.train.options import TOP_K

FORMAT = 1
SECONDS_BETWEEN_REPORTS = 30

log = logging.getLogger(__name__)


class Stored(NamedTuple):
    """A file holds these arrays, in this order. The last token of a text has no row, since nothing follows it."""

    top_ids: NDArray[np.int32]  # [anchor, TOP_K], for the token after it
    top_probs: NDArray[np.float16]
    taps: NDArray[np.uint16]  # [position, taps * width] as bfloat16: a residual stream can pass float16's range


def to_bfloat16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    return ((values.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def from_bfloat16(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


def _file_in(folder: Path, text: Text) -> Path:
    return folder / text.digest[:2] / text.digest[2:]


class FeatureCache:
    def __init__(self, root: Path, model: Model, taps: Sequence[int]) -> None:
        model._native.check_weights()
        with model.path.open("rb") as file:
            self.model_digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        self.folder = root / f"v{FORMAT}-{self.model_digest}-taps-{'-'.join(map(str, taps))}"
        self._model = model
        self._taps = taps
        self._width = len(taps) * model.width
        self._top_k = min(TOP_K, model.vocabulary_size)

    def __getitem__(self, text: Text) -> Stored:
        data = np.asarray(np.memmap(self._file(text), np.uint8, mode="r"))
        tops = len(text.anchors) * self._top_k
        return Stored(
            data[: 4 * tops].view(np.int32).reshape(-1, self._top_k),
            data[4 * tops : 6 * tops].view(np.float16).reshape(-1, self._top_k),
            data[6 * tops :].view(np.uint16).reshape(-1, self._width),
        )

    def take_over_equal_folder(self, texts: Sequence[Text], threads: int) -> None:
        """A model that is converted again has another digest. Its features are exact, so one text tells its folder."""
        if self.folder.exists():
            return
        reader = None
        for folder in sorted(self.folder.parent.glob(self.folder.name.replace(self.model_digest, "*"))):
            text = next((text for text in texts if os.access(_file_in(folder, text), os.R_OK)), None)
            if text is None or _file_in(folder, text).stat().st_size != self._size(text):
                continue
            reader = reader or FeatureReader(self._model, self._taps, threads=threads)
            if self._bytes(text, reader) == _file_in(folder, text).read_bytes():
                self.folder, self.model_digest = folder, folder.name.split("-")[1]
                return

    def fill(self, texts: Sequence[Text], threads: int) -> None:
        """Computes what is missing. Several processes may fill one cache."""
        restrict_to_owner(self.folder)
        for text in texts:
            restrict_to_owner(self._file(text).parent)
            restrict_to_owner(self._file(text))
        missing = [text for text in texts if not self._has(text)]
        if not missing:
            return
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        size, free = sum(map(self._size, missing)), shutil.disk_usage(self.folder).free
        if size > free:
            raise Error("io", f"features need {size / 1e9:.1f} GB, and {self.folder} has {free / 1e9:.1f} GB free")
        total, done = sum(len(text.tokens) for text in missing), 0
        log.info("Computing the features of %d tokens (%.2f GB) into %s", total, size / 1e9, self.folder)
        reader = FeatureReader(self._model, self._taps, threads=threads)
        start = reported = time.monotonic()
        for text in missing:
            self._compute(text, reader)
            done += len(text.tokens)
            if (now := time.monotonic()) - reported > SECONDS_BETWEEN_REPORTS:
                log.info("  %d%%, %.1f minutes left", 100 * done // total, (now - start) * (total / done - 1) / 60)
                reported = now

    def _bytes(self, text: Text, reader: FeatureReader) -> bytes:
        features = reader.read(text.tokens[:-1], top_k=self._top_k, first_scored=text.prompt_length)
        stored = Stored(features.top_ids, np.exp(features.top_log_probs).astype(np.float16), to_bfloat16(features.taps))
        return b"".join(array.tobytes() for array in stored)

    def _compute(self, text: Text, reader: FeatureReader) -> None:
        self._file(text).parent.mkdir(0o700, exist_ok=True)
        with replacing(self._file(text), is_private=True) as temporary:
            temporary.write_bytes(self._bytes(text, reader))

    def _file(self, text: Text) -> Path:
        return _file_in(self.folder, text)

    def _size(self, text: Text) -> int:
        return 6 * len(text.anchors) * self._top_k + 2 * (len(text.tokens) - 1) * self._width

    def _has(self, text: Text) -> bool:
        file = self._file(text)
        return file.is_file() and file.stat().st_size == self._size(text)
