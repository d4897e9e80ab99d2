"""Tell what kind of picture a file holds, from its first bytes."""

import re
from pathlib import Path

from clflow.ops.io import paths

# The kinds that are read, and their usual endings.
READABLE = {
    "PNG": (".png", ".apng"),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "TIFF": (".tif", ".tiff"),
    "WebP": (".webp",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "AVIF": (".avif",),
    "AVIF sequence": (".avifs",),
    "HEIC": (".heic", ".heif", ".hif"),
    "JPEG 2000": (".jp2", ".j2k"),
    "Netpbm": (".pbm", ".pgm", ".ppm", ".pnm"),
    "SVG": (".svg", ".svgz"),
    "libvips": (".vips",),
}
ENDINGS = tuple(ending for endings in READABLE.values() for ending in endings)
VIDEOS = ("video", "HEIC sequence")
RAW = "camera raw"

_HEAD = 2048  # room for the comments before an SVG's first element
_RAW_ENDINGS = ".3fr .arw .cr2 .dcr .dng .erf .fff .iiq .kdc .mef .mos .nef .nrw .pef .sr2 .srf .srw"

# The first that matches the start of a file names its kind.
_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG-LS": rb"\xff\xd8\xff\xf7",
    "JPEG": rb"\xff\xd8\xff",
    RAW: rb"II\*\0.{4}CR\x02|II(RO|RS|U\0)|MMOR|FUJIFILMCCD-RAW|.{4}ftypcrx |II.{4}HEAPCCDR|FOVb|\0MRM",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "AVIF sequence": rb".{4}ftyp(avis|(avif|msf1).{4}(.{4}){0,6}avis)",
    "AVIF": rb".{4}ftyp(avif|mif1.{4}(.{4}){0,6}avif)",
    "HEIC": rb".{4}ftyp(hei[cxms]|mif1)",
    "HEIC sequence": rb".{4}ftyp(hev[cxms]|msf1)",
    "JPEG 2000": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "Netpbm": rb"P[1-6]\s++(#[^\n]*+\s++)*+\d++\s++\d++\s",
    "SVG": rb"(\xef\xbb\xbf)?(?>\s|<\?xml.*?\?>|<!--.*?-->|<!DOCTYPE svg[^>[]*(\[.*?\])?\s*>)*+<svg[\s>]",
    "libvips": rb"\xb6\xa6\xf2\x08|\x08\xf2\xa6\xb6",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG XR": rb"II\xbc",
    "Photoshop (PSD)": rb"8BPS",
    "GIMP (XCF)": rb"gimp xcf",
    "PDF": rb"%PDF-",
    "PostScript": rb"%!PS|\xc5\xd0\xd3\xc6",
    "OpenEXR": rb"\x76\x2f\x31\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "PAM or PFM": rb"P7\n|P[Ff]\n\d",
    "DICOM": rb".{128}DICM",
    "FITS": rb"SIMPLE  =",
    "Zeiss CZI": rb"ZISRAWFILE",
    "Nikon ND2": rb"\xda\xce\xbe\x0a",
    "HDF5": rb"\x89HDF",
    "QOI": rb"qoif",
    "DirectDraw (DDS)": rb"DDS \x7c",
    "video": rb".{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ",
    "icon": rb"\0\0\x01\0[^\0]\0|icns",
}
_PATTERNS = {kind: re.compile(signature, re.DOTALL) for kind, signature in _SIGNATURES.items()}
# These have no signature, or none near the start.
_BY_ENDING = {".svg": "SVG", ".svgz": "SVG", ".tga": "Targa (TGA)", ".pcx": "PCX", ".dcm": "DICOM"}


def kind_of(file: Path) -> str | None:
    """The name of a file's kind, whether or not it is one that is read."""
    with paths.require_file(file).open("rb", buffering=0) as stream:
        head = stream.read(_HEAD)
    ending = file.suffix.lower()
    kind = kind_by_signature(head) or _BY_ENDING.get(ending)
    # Both start as a picture does: with a small preview, or with the first frame.
    if kind == "TIFF" and ending in _RAW_ENDINGS.split():
        return RAW
    if kind == "JPEG" and ending in (".mjpeg", ".mjpg"):
        return "video"
    return kind


def kind_by_signature(data: bytes) -> str | None:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(data, 0, _HEAD)), None)


def is_picture(file: Path) -> bool:
    """Whether a folder's file is meant as a picture of a kind that is read."""
    if file.suffix.lower() in ENDINGS:
        return True
    try:
        return file.is_file() and kind_of(file) in READABLE
    except OSError:
        return False


def refusal(kind: str | None) -> str:
    """Why a file of a kind that is not read cannot be."""
    if kind is None:
        return "it is in no known format"
    if kind in VIDEOS:
        return f"it is a {kind}; read it with io.ReadVideo"
    return f"{kind} files are not supported; convert it to TIFF or PNG"
