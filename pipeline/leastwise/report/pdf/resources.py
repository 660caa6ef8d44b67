"""The resources that WeasyPrint may load: the bundled fonts, the figures, and data URLs."""

import ssl
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import pydyf
from weasyprint.images import RasterImage
from weasyprint.text.fonts import FontConfiguration
from weasyprint.urls import URLFetcher, URLFetcherResponse

from leastwise.report.typeface import BOLD, ITALIC, REGULAR

FONTS = frozendict({"font:regular": REGULAR, "font:bold": BOLD, "font:italic": ITALIC})


class Fetcher(URLFetcher):  # type: ignore[misc]
    """Serves `FONTS` and data URLs. Any other URL fails, and is recorded in `refused`."""

    def __init__(self) -> None:
        # HTTPS is refused, so its context needs no certificates. The default one would load all of the system's.
        super().__init__(allowed_protocols={"data"}, ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        self.refused: list[str] = []

    def fetch(self, url: str, headers: Any = None) -> Any:
        """Return the response for `url`."""
        if url in FONTS:
            return URLFetcherResponse(url, FONTS[url].read_bytes())
        if not url.startswith("data:"):
            self.refused.append(url)
        return super().fetch(url, headers)


class Fonts(FontConfiguration):  # type: ignore[misc]
    """A font configuration that can be closed explicitly."""

    def close(self) -> None:
        """Remove the temporary font directory now. WeasyPrint leaves that to the garbage collector."""
        self.__del__()


class PalettePng(RasterImage):  # type: ignore[misc]
    """A figure whose compressed pixels are copied into the PDF unchanged, and are not needed until after the layout.

    It depends on WeasyPrint's internals, which is why that version is capped. benchmarks/shortcuts.py measures it.
    """

    def __init__(self, index: int, size: tuple[int, int], get_pngs: Callable[[], Sequence[bytes]]) -> None:
        self.id, self.width, self.height = str(index), *size
        self.ratio = self.width / self.height
        self._dpi = None
        self._index, self._get_pngs = index, get_pngs

    def get_x_object(self, interpolate: bool, dpi_ratio: float) -> Any:
        """Return the PDF image object, in indexed colour. `interpolate` and `dpi_ratio` are ignored."""
        chunks = _read_png_chunks(self._get_pngs()[self._index])
        palette = chunks[b"PLTE"]
        color_space = pydyf.Array(["/Indexed", "/DeviceRGB", len(palette) // 3 - 1, f"<{palette.hex()}>"])
        entries = {"Type": "/XObject", "Subtype": "/Image", "Width": self.width, "Height": self.height}
        entries |= {"ColorSpace": color_space, "BitsPerComponent": 8, "Filter": "/FlateDecode"}
        entries["DecodeParms"] = pydyf.Dictionary({"Predictor": 15, "Columns": self.width})
        return pydyf.Stream([chunks[b"IDAT"]], pydyf.Dictionary(entries))


def _read_png_chunks(png: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = defaultdict(bytes)
    start = 8  # after the signature, each chunk is its length, type, data and checksum
    while start < len(png):
        length, chunk_type = struct.unpack_from("!I4s", png, start)
        chunks[chunk_type] += png[start + 8 : start + 8 + length]
        start += length + 12
    return chunks
