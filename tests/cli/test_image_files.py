"""Image files as people have them give Pillow's pixels, and damaged ones an error that says so."""

import io
import struct
import zlib

import numpy as np
import pytest
from conftest import ROOT
from image_probe import png_chunk, png_from, png_of, probe, saved
from PIL import Image, ImageOps
from tile_cases import picture

RGB = Image.fromarray(picture(45, 31))
RGBA = Image.fromarray(np.dstack([RGB, picture(45, 32)[1:, :, 0]]))
OTHER = RGB.transpose(Image.Transpose.ROTATE_180)
PNG, JPEG, WEBP, GIF = (saved(RGB, format) for format in ("PNG", "JPEG", "WEBP", "GIF"))
PROGRESSIVE = saved(RGB, "JPEG", progressive=True)
CMYK = saved(Image.frombytes("CMYK", RGBA.size, RGBA.tobytes()), "JPEG")
AFTER_PNG_HEADER = 33
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def inserted(file, offset, content):
    return file[:offset] + content + file[offset:]


def overwritten(file, offset, content):
    return file[:offset] + content + file[offset + len(content) :]


def jpeg_segment(marker, data):
    return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data


def exif_of(orientation, order="<", kind=3):
    value = struct.pack(order + ("H2x" if kind == 3 else "I"), orientation)
    start = b"II" if order == "<" else b"MM"
    return b"Exif\0\0" + start + struct.pack(order + "HIHHHI", 42, 8, 1, 0x112, kind, 1) + value + bytes(4)


def over_white(image):
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def as_pillow_reads(file):
    return over_white(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def pixels(file):
    [answer] = probe([file])
    assert answer.error is None
    return answer.tiles[0]


KINDS = {
    **{f"png {mode}": saved(RGBA.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    **{f"png of {bits} bits": saved(RGB.quantize(1 << bits), "PNG", bits=bits) for bits in (1, 2, 4)},
    "png with a clear colour": saved(RGB, "PNG", transparency=(0, 0, 0)),
    "png with a clear grey": saved(RGB.convert("L"), "PNG", transparency=0),
    "png interlaced": png_from(np.array(RGB), is_interlaced=True),
    "png interlaced with alpha": png_from(np.array(RGBA), is_interlaced=True),
    "png interlaced of one pixel": png_from(np.array(RGB)[:1, :1], is_interlaced=True),
    "png animated": saved(RGB, "PNG", save_all=True, append_images=[OTHER]),
    **{f"jpeg {each}": saved(RGB, "JPEG", subsampling=each) for each in ("4:4:4", "4:2:2", "4:2:0")},
    "jpeg grey": saved(RGB.convert("L"), "JPEG"),
    "jpeg rgb": saved(RGB, "JPEG", keep_rgb=True),
    "jpeg progressive": PROGRESSIVE,
    "jpeg with restarts": saved(RGB, "JPEG", restart_marker_blocks=1),
    "jpeg cmyk": CMYK,
    "jpeg ycck": overwritten(CMYK, CMYK.index(b"Adobe") + 11, b"\2"),
    "jpeg with a second picture": saved(RGB, "MPO", save_all=True, append_images=[OTHER]),
    "webp": WEBP,
    "webp with alpha": saved(RGBA, "WEBP"),
    "webp lossless": saved(RGBA, "WEBP", lossless=True),
    "webp animated": saved(RGB, "WEBP", save_all=True, append_images=[OTHER]),
    "webp with a small first frame": saved(
        RGBA.crop((-6, -4, 60, 40)), "WEBP", save_all=True, append_images=[OTHER.resize((66, 44))], lossless=True
    ),
    "gif interlaced": GIF,
    "gif": saved(RGB, "GIF", interlace=False),
    "gif with a clear colour": saved(RGB.quantize(7), "GIF", transparency=3, comment="words"),
    "gif animated": saved(RGB, "GIF", save_all=True, append_images=[OTHER], loop=0),
    "gif larger than its screen": overwritten(GIF, 6, bytes(4)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_pixels_are_pillows(kind):
    assert np.array_equal(pixels(KINDS[kind]), as_pillow_reads(KINDS[kind]))


def test_every_level_of_transparency_and_of_ink():
    level, alpha = np.mgrid[:256, :256].astype(np.uint8)
    samples = np.dstack([level, 255 - level, level, alpha])
    for file in png_from(samples), saved(Image.frombytes("CMYK", (256, 256), samples.tobytes()), "JPEG", quality=100):
        assert np.array_equal(pixels(file), as_pillow_reads(file))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_sixteen_bits_keep_their_high_byte(mode):
    """Pillow does the same for colour, but clips plain grey, which turns a scan white."""
    image = RGBA.convert(mode)
    samples = np.atleast_3d(np.array(image)).astype(np.uint16) << 8 | 0x5A
    assert np.array_equal(pixels(png_from(samples)), over_white(image))


def test_around_a_gifs_first_frame_is_white():
    descriptor = GIF.index(b"," + struct.pack("<4H", 0, 0, *RGB.size))
    file = overwritten(overwritten(GIF, 6, struct.pack("<2H", 60, 50)), descriptor + 1, struct.pack("<2H", 5, 3))
    expected = Image.new("RGB", (60, 50), "white")
    expected.paste(as_pillow_reads(GIF), (5, 3))
    assert np.array_equal(pixels(file), expected)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_turns_a_picture_upright(format):
    files = [saved(RGB, format, exif=exif_of(value, order)) for value in range(10) for order in "<>"]
    answers = probe(files)
    for file, answer in zip(files, answers, strict=True):
        assert np.array_equal(answer.tiles[0], as_pillow_reads(file))
    assert len({answer.tiles.tobytes() for answer in answers}) == 8


def test_exif_that_is_cut_short_or_points_outside_itself_is_ignored():
    exif = exif_of(6)[6:]
    end_of_entry = 22
    broken = [exif[:length] for length in range(end_of_entry)]
    broken += [overwritten(exif, 4, b"\xff" * 4), overwritten(exif, 14, b"\xff" * 8), overwritten(exif, 0, b"XX")]
    for data in broken:
        assert np.array_equal(pixels(inserted(PNG, AFTER_PNG_HEADER, png_chunk(b"eXIf", data))), RGB)
    too_many_entries = inserted(PNG, AFTER_PNG_HEADER, png_chunk(b"eXIf", overwritten(exif, 8, b"\xff\xff")))
    assert np.array_equal(pixels(too_many_entries), RGB.transpose(Image.Transpose.ROTATE_270))


def test_exif_is_found_in_unusual_places():
    xmp = jpeg_segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>")
    for plain, file in [
        (PNG, inserted(PNG, len(PNG) - 12, png_chunk(b"eXIf", exif_of(6)[6:]))),
        (PNG, inserted(PNG, AFTER_PNG_HEADER, png_chunk(b"eXIf", exif_of(6)))),
        (JPEG, inserted(JPEG, 2, xmp + jpeg_segment(0xE1, exif_of(6)) + jpeg_segment(0xE1, exif_of(3)))),
        (JPEG, inserted(JPEG, 2, jpeg_segment(0xE1, exif_of(6, ">", kind=4)))),
    ]:
        assert np.array_equal(pixels(file), np.rot90(pixels(plain), -1))


def png_with(chunks):
    return inserted(PNG, AFTER_PNG_HEADER, chunks)


SCAN = JPEG.index(START_OF_SCAN)
ODDITIES = {
    "trailing bytes": [(file, file + b"\0more\xff" * 99) for file in (PNG, JPEG, PROGRESSIVE, WEBP, GIF)],
    "no end marker": [(PNG, PNG[:-12]), (JPEG, JPEG[:-2]), (GIF, GIF[:-1])],
    "a bad colour profile": [
        (PNG, png_with(png_chunk(b"iCCP", b"name\0\0" + zlib.compress(b"nonsense")))),
        (JPEG, saved(RGB, "JPEG", icc_profile=b"nonsense")),
        (WEBP, saved(RGB, "WEBP", icc_profile=b"nonsense")),
    ],
    "bad exif": [
        (JPEG, inserted(JPEG, 2, jpeg_segment(0xE1, exif))) for exif in (b"", b"Exif", exif_of(6)[:19], b"Exif" * 99)
    ],
    "bad metadata": [(PNG, png_with(png_chunk(b"tEXt", b"a\0b")[:-1] + b"?" + png_chunk(b"gAMA", b"x")))],
    "long metadata": [(PNG, png_with(png_chunk(b"iTXt", bytes(9 << 20))))],
    "compressed metadata": [(PNG, png_with(png_chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(1 << 22))) * 900))],
    "many segments": [(JPEG, inserted(JPEG, 2, jpeg_segment(0xE1, b"") * 500_000))],
    "padding": [
        (JPEG, inserted(JPEG, SCAN, bytes(3))),
        (JPEG, inserted(JPEG, len(JPEG) - 2, bytes(4000))),
        (JPEG, inserted(JPEG, len(JPEG) - 2, b"stray" * 9)),
        (GIF, inserted(GIF, 13 + 3 * 256, bytes(2))),
        (PNG, png_of(*RGB.size, zlib.compress(b"".join(b"\0" + row.tobytes() for row in np.array(RGB)) + bytes(99)))),
    ],
    "a careless header": [(JPEG, overwritten(JPEG, 11, b"\7")), (JPEG, overwritten(JPEG, SCAN + 12, b"\0"))],
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_harmless_oddities_change_nothing(oddity):
    for clean, odd in ODDITIES[oddity]:
        assert np.array_equal(pixels(odd), pixels(clean))


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file_is_refused_unless_its_picture_is_whole(kind):
    file = KINDS[kind]
    scans = [at for at in range(len(file)) if file.startswith(START_OF_SCAN, at)]
    lengths = {*range(12, len(file), len(file) // 50), *range(len(file) - 24, len(file)), *scans}
    whole, *answers = probe([file] + [file[:length] for length in sorted(lengths)])
    assert answers[0].error
    for answer in answers:
        assert answer.error.endswith("the file is truncated") if answer.error else (answer.tiles == whole.tiles).all()


RESTARTS = KINDS["jpeg with restarts"]
LARGE = saved(Image.fromarray(picture(200, 200)), "JPEG", quality=50)
DAMAGE = {
    "png with a changed byte": overwritten(PNG, 900, bytes([PNG[900] ^ 1])),
    "png stored with a changed byte": overwritten(saved(RGB, "PNG", compress_level=0), 900, b"other"),
    "png with too few rows": png_of(4, 4, zlib.compress(bytes(13 * 3))),
    "png with far too many": png_of(4, 4, zlib.compress(bytes(1 << 20), 0)),
    "png copied as text": PNG.replace(b"\r\n", b"\n"),
    "png without pixels": png_of(0, 4, b""),
    "jpeg ended early": JPEG[: (SCAN + len(JPEG)) // 2] + END_OF_IMAGE,
    "jpeg progressive ended early": PROGRESSIVE[:-40] + END_OF_IMAGE,
    "jpeg half downloaded": LARGE[:4000] + bytes(30000),
    "jpeg with foreign data": inserted(LARGE, 4000, LARGE[1000:3000]),
    "jpeg with a lost block": RESTARTS[: RESTARTS.index(b"\xff\xd1")] + RESTARTS[RESTARTS.index(b"\xff\xd2") :],
    "jpeg with one colour": JPEG[:SCAN] + jpeg_segment(0xDA, b"\1\1\0\0\x3f\0") + bytes(4000) + END_OF_IMAGE,
    "webp with a bad frame": overwritten(WEBP, 23, bytes(3)),
    "webp with bad codes": overwritten(KINDS["webp lossless"], 25, b"\xff" * 99),
    "gif with bad codes": overwritten(GIF, 900, b"\xff" * 50),
    "gif without a frame": GIF[: 13 + 3 * 256] + b";",
    "text": b"not a picture",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named(damage):
    assert "image is damaged" in probe([DAMAGE[damage]])[0].error


def test_other_formats_are_refused_by_name():
    files = [(format, saved(RGB, format)) for format in ("TIFF", "BMP", "PDF", "ICO")] + [
        ("HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("AVIF", b"\0\0\0\x1cftypavif\0\0\0\0avifmif1miaf"),
        ("JPEG XL", b"\xff\x0a\xfa"),
        ("SVG", b'\xef\xbb\xbf<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>'),
        ("HTML", b"<!DOCTYPE html><title>Not found</title><svg/>"),
        ("empty", b""),
        ("not of 8 bits", overwritten(JPEG, JPEG.index(b"\xff\xc0") + 4, b"\x0c")),
    ]
    for (name, _), answer in zip(files, probe([file for _, file in files]), strict=True):
        assert name in answer.error


def jpeg_claiming(file, width, height):
    frame = file.index(b"\xff\xc2" if file is PROGRESSIVE else b"\xff\xc0")
    return overwritten(file, frame + 5, struct.pack(">2H", height, width))


def test_limits_are_checked_from_the_header():
    files = [
        png_of(65536, 1, b""),
        png_of(2**31 - 1, 2**31 - 1, b"", is_interlaced=True),
        png_of(16385, 16384, b""),
        png_of(16000, 16000, b"", is_interlaced=True),
        jpeg_claiming(JPEG, 20000, 20000),
        jpeg_claiming(JPEG, 65535, 1),
        overwritten(GIF, 6, b"\xff" * 4),
        overwritten(KINDS["webp animated"], 24, b"\xff\xff\0\xff\x7f\0"),
        overwritten(WEBP, 26, b"\xff\x3f" * 2),
        PNG + bytes(64 << 20),
    ]
    assert [(answer.step, "limit is" in answer.error) for answer in probe(files)] == [("plan", True)] * len(files)


def test_the_largest_photographs_pass_the_limits():
    files = [jpeg_claiming(file, 16320, 12240) for file in (JPEG, PROGRESSIVE)] + [png_of(16384, 16384, b"")]
    for answer in probe(files, "gemma3", side=16):
        assert answer.step == "tiles" and "damaged" in answer.error


def test_scans_are_limited():
    """A scan at full precision may be repeated without any warning from libjpeg."""
    file = saved(Image.new("L", (8, 8), 128), "JPEG", progressive=True)
    scan = jpeg_segment(0xDA, b"\1\1\0\0\0\0") + b"\x7f"
    few, many = probe([file[: file.index(START_OF_SCAN)] + scan * count + END_OF_IMAGE for count in (256, 257)])
    assert (few.tiles == 128).all()
    assert "more scans than the limit of 256" in many.error


def test_any_allocation_may_fail():
    """With the fuzzer's seeds, which must be good files. AddressSanitizer sees what a failure would leak."""
    files = [path.read_bytes() for path in sorted((ROOT / "tests/fuzz/seeds/image").iterdir())]
    settings = {"family": "smolvlm", "cell": 4, "side": 8, "longest_edge": 14}
    assert len(files) >= 4
    for starved, plain in zip(probe(files, shortages=True, **settings), probe(files, **settings), strict=True):
        assert starved.shortages > 10 and np.array_equal(starved.tiles, plain.tiles)
