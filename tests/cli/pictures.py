"""Pictures for chats, in the shapes of each API."""

import base64
import io

from PIL import Image
from vision_cases import picture


def png(width=72, height=40):
    file = io.BytesIO()
    Image.fromarray(picture(width, height)).save(file, "PNG")
    return file.getvalue()


def b64(data):
    return base64.b64encode(data).decode()


def data_url(data):
    return "data:image/png;base64," + b64(data)


def text(words):
    return {"type": "text", "text": words}


def image_url(data):
    """A string goes as it is."""
    return {"type": "image_url", "image_url": {"url": data if isinstance(data, str) else data_url(data)}}


def image_block(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": b64(data)}}


def input_image(data):
    return {"type": "input_image", "image_url": data_url(data), "detail": "auto"}
