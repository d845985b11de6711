"""From the images that a Python program has to the data URLs that the library takes."""

import base64
import io
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, cast

from hunch._error import Error

_MAX_FILE_BYTES = 64 << 20  # so that an endless file is not read; the library has a lower limit
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")


class PilImage(Protocol):
    """A `PIL.Image.Image`. hunch does not depend on Pillow."""

    def getexif(self) -> object: ...


# A string is a path only in the option `images`. In a message, which may come from anyone, it never is.
Image = bytes | bytearray | memoryview | os.PathLike[str] | PilImage


def _is_image(value: object) -> bool:
    return isinstance(value, bytes | bytearray | memoryview | os.PathLike) or hasattr(value, "getexif")


def _read(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise Error("invalid_argument", f"the image {os.fspath(path)!r} is larger than {_MAX_FILE_BYTES >> 20} MiB")
    return data


def _as_png(image: Any) -> bytes:
    """With its EXIF data, by which the library turns it upright."""
    exif, file = image.getexif(), io.BytesIO()
    if image.mode not in _PNG_MODES:
        image = image.convert("I;16" if image.mode == "I" else "RGBA" if image.mode in ("PA", "RGBa") else "RGB")
    image.save(file, "PNG", compress_level=1, exif=exif)
    return file.getvalue()


def _part_of(image: object) -> dict[str, object]:
    part: dict[str, object] = {"type": "image_url"}
    if isinstance(image, str | os.PathLike):
        data, part["place"] = _read(image), os.fspath(image)
    elif isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
    elif _is_image(image):
        data = _as_png(image)
    else:
        raise TypeError(f"an image is bytes, a path or a PIL image, not {type(image).__name__}")
    return part | {"image_url": {"url": "data:;base64," + base64.b64encode(data).decode()}}


def _encoded(part: object) -> object:
    if _is_image(part):
        return _part_of(part)
    if not isinstance(part, Mapping):
        return part
    for key in ("image", "path"):  # as transformers has them
        if part.get("type") == "image" and _is_image(part.get(key)):
            return {name: value for name, value in part.items() if name != key} | _part_of(part[key])
    if isinstance(content := part.get("content"), list | tuple):  # a message, or a tool's result
        return {**part, "content": [_encoded(each) for each in content]}
    return dict(part)


def _prepend(parts: list[object], message: dict[str, object]) -> None:
    content = message.get("content") or []
    message["content"] = parts + (list(content) if isinstance(content, list | tuple) else [content])


def with_encoded_images(
    messages: Iterable[Mapping[str, object]], images: Image | str | Iterable[Image | str] | None
) -> list[dict[str, object]]:
    """`images` come first in the user's last message. So do a message's own "images", which Ollama's clients give."""
    result = [dict(message) for message in messages]
    for message in result:
        if isinstance(content := message.get("content"), list | tuple):
            message["content"] = [_encoded(part) for part in content]
        if isinstance(own := message.get("images"), list | tuple) and own:
            del message["images"]
            _prepend([_encoded({"type": "image", "image": each}) for each in own], message)
    if images is None:
        return result
    is_one = isinstance(images, str) or _is_image(images) or not isinstance(images, Iterable)
    parts: list[object] = [_part_of(each) for each in ([images] if is_one else cast(Iterable[object], images))]
    asking = [message for message in result if message.get("role") == "user"]
    if parts and not asking:
        raise Error("invalid_argument", "`images` need a message from the user")
    if parts:
        _prepend(parts, asking[-1])
    return result
