"""Compresses the streams of a PDF once. benchmarks/shortcuts.py measures the gain."""

import zlib
from typing import Any

import pydyf


def compress_streams(document: Any, pdf: Any) -> None:
    """Compress the streams of `pdf` once, as the finisher of `document`. pydyf would do so again for the file's ID.

    Attachments get zlib's fastest level: pydyf's level 9 takes 15 times as long, for a tenth fewer bytes. The XMP
    metadata stays uncompressed, so that archives can index it without a PDF parser.
    """
    for stream in (item for item in pdf.objects if isinstance(item, pydyf.Stream) and item.compress):
        stream.compress = False
        if (stream_type := stream.extra.get("Type")) != "/Metadata":
            level = zlib.Z_BEST_SPEED if stream_type == "/EmbeddedFile" else zlib.Z_BEST_COMPRESSION
            content = stream.data.partition(b"\nstream\n")[2].removesuffix(b"\nendstream")
            stream.stream, stream.extra["Filter"] = [zlib.compress(content, level)], "/FlateDecode"
