"""Runs src/image through tests/image/image_probe.cc, and writes the files that Pillow cannot."""

import io
import json
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from conftest import HUNCH

FAMILIES = ["smolvlm", "gemma3", "gemma4", "qwen35"]


def probe(files, family="qwen35", cell=1, side=0, longest_edge=0, min_cells=1, max_cells=1 << 28, shortages=False):
    """For each file's bytes, its `tiles`, or an `error` and its `step`. The default settings keep a picture's size."""
    settings = [FAMILIES.index(family), cell, side, longest_edge, min_cells, max_cells, int(shortages)]
    with tempfile.TemporaryDirectory() as folder:
        names = [str(index) for index in range(len(files))]
        for name, content in zip(names, files, strict=True):
            Path(folder, name).write_bytes(content)
        command = [HUNCH.parent / "tests/image_probe", *map(str, settings), *names]
        result = subprocess.run(command, cwd=folder, capture_output=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, b"")  # No library may print.
    output, answers = io.BytesIO(result.stdout), []
    while line := output.readline():
        answer = SimpleNamespace(**{"error": None, "tiles": None} | json.loads(line))
        if not answer.error:
            answer.tiles = np.frombuffer(output.read(np.prod(answer.shape)), np.uint8).reshape(answer.shape)
        answers.append(answer)
    assert len(answers) == len(files)
    return answers


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def png_chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(width, height, stream, depth=8, colour_type=2, is_interlaced=False, chunks=b""):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, is_interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + chunks + png_chunk(b"IDAT", stream) + png_chunk(b"IEND")


def png_from(samples, is_interlaced=False, chunks=b""):
    """From rows by columns by channels, of 8 or 16 bits."""
    height, width, channels = samples.shape
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    passes = [samples[y::dy, x::dx] for x, y, dx, dy in adam7] if is_interlaced else [samples]
    rows = [b"\0" + row.astype(f">u{row.itemsize}").tobytes() for each in passes for row in each if row.size]
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    stream = zlib.compress(b"".join(rows))
    return png_of(width, height, stream, 8 * samples.itemsize, colour_type, is_interlaced, chunks)
