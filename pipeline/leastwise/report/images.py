"""Images that are embedded in the document."""

import base64
import io
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

lazy from PIL import Image, ImageOps

from leastwise.errors import InputError

MAX_LOGO_PIXELS = (720, 240)


class DeferredImages:
    """Short placeholders for the data URLs of PNG images. Each level of a template scans its output for unsafe text."""

    def __init__(self) -> None:
        self._prefix, self._pngs = f"image-{secrets.token_hex(16)}-", list[bytes]()  # No user's text can match it.

    def add_image(self, png: bytes) -> str:
        """Return the placeholder of `png`."""
        self._pngs.append(png)
        return f"{self._prefix}{len(self._pngs) - 1}"

    def embed_images(self, html: str) -> str:
        """Return `html` with each placeholder replaced by its data URL."""
        return re.sub(rf"{self._prefix}(\d+)", lambda match: to_data_url(self._pngs[int(match[1])]), html)


def to_data_url(content: bytes, media_type: str = "image/png") -> str:
    """Return `content` as a base64 data URL of `media_type`."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def load_logo_url(path: Path) -> str:
    """Return the logo at `path` as a data URL. A bitmap becomes a small RGB PNG, as PDF/A rejects unprofiled CMYK."""
    try:
        if path.suffix.lower() == ".svg":
            return to_data_url(path.read_bytes(), "image/svg+xml")
        with Image.open(path, formats=("PNG", "JPEG", "GIF", "WEBP")) as original:
            image = ImageOps.exif_transpose(original).convert("RGBA")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the logo {str(path)!r}. Give a PNG, JPEG or SVG file.") from error
    image.thumbnail(MAX_LOGO_PIXELS)
    file = io.BytesIO()
    image.save(file, "PNG", icc_profile=None)
    return to_data_url(file.getvalue())


def build_bar_path(sizes: Iterable[float]) -> str:
    """Return the SVG path of a 100 × 20 bar chart of `sizes`. A positive size has a height of at least 1."""
    heights = list(sizes)
    step, max_height = 100 / max(len(heights), 5), max(heights, default=0)
    bars = ((index * step, max(1, 20 * size / max_height)) for index, size in enumerate(heights) if size > 0)
    return "".join(f"M{left:.1f} 20v-{height:.1f}h{0.85 * step:.1f}V20z" for left, height in bars)
