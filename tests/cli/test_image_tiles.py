"""Resizing and cutting give the very bytes of transformers' Pillow processors."""

import json

import numpy as np
import pytest
from image_probe import probe, saved
from PIL import Image
from tile_cases import REFERENCES, SETTINGS, picture, sizes_for, summary


def drawn(width, height, **options):
    return saved(Image.fromarray(picture(width, height)), "PNG", compress_level=0, **options)


@pytest.mark.parametrize("name", SETTINGS)
def test_tiles_are_those_of_transformers(name):
    answers = probe([drawn(*size) for size in sizes_for(name)], name.split()[0], **SETTINGS[name])
    assert [summary(each.tiles, *each.grid) for each in answers] == json.loads(REFERENCES.read_text())[name]
    for each, (width, height) in zip(answers, sizes_for(name), strict=True):
        assert (each.positions, each.pixels) == (each.tiles[..., 0].size // SETTINGS[name]["cell"] ** 2, width * height)


def test_the_axes_are_resized_in_pillows_order():
    sizes = [(width, height) for width in range(9, 24) for height in range(12, 34)]
    for size, answer in zip(sizes, probe([drawn(*size) for size in sizes], "gemma3", side=16), strict=True):
        expected = Image.fromarray(picture(*size)).resize((16, 16), Image.Resampling.BILINEAR)
        assert np.array_equal(answer.tiles[0], expected), size


@pytest.mark.parametrize("name", [name for name in SETTINGS if name.endswith("small")])
@pytest.mark.parametrize("size", [(131, 77), (50, 190), (5, 9)])
def test_a_turned_picture_has_the_tiles_of_the_upright_one(name, size):
    upright, turn = Image.fromarray(picture(*size)), Image.Transpose
    turns = [turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE]
    turns += [turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270]
    files = [saved(upright, "PNG")]
    for orientation, each in enumerate(turns, start=2):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(saved(upright.transpose(each), "PNG", exif=exif))
    answers = probe(files, name.split()[0], **SETTINGS[name])
    assert len({summary(each.tiles, *each.grid) for each in answers}) == 1


@pytest.mark.parametrize(
    "family, settings",
    [
        ("smolvlm", {"side": 16, "longest_edge": 49, "max_cells": 4}),
        ("gemma3", {"side": 16, "max_cells": 4}),
        *[("gemma4", {"max_cells": most}) for most in (1, 2, 70)],
        *[("qwen35", {"min_cells": least, "max_cells": most}) for least, most in [(1, 1), (5, 5), (4, 64)]],
    ],
)
def test_any_proportions_fit_the_encoder(family, settings):
    """Also where transformers raises an error, or passes its own bound."""
    sizes = [(1, 1), (7, 7), (49, 49), (20000, 1), (1, 20000), (3000, 9), (9, 3000), (49, 1), (201, 1), (100, 99)]
    for answer in probe([saved(Image.new("RGB", size, (9, 130, 255)), "PNG") for size in sizes], family, 8, **settings):
        _, height, width, _ = answer.shape
        assert height % 8 == width % 8 == 0 and 1 <= height * width // 64 <= settings["max_cells"]
        assert (answer.tiles == (9, 130, 255)).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_photograph_is_never_held_whole(format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    [answer] = probe([saved(Image.new("L", (2000, 1500)), format, exif=exif)], "gemma3", side=128)
    assert answer.allocated < 3 * answer.pixels / 10
