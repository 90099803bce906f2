"""The metadata that removing a copy may lose: it says only how the pixels are stored, or which program wrote them.

Everything that is not listed here is worth keeping. Colour, depth and transparency are listed because they are
compared with the pixels.
"""

import re

from cbir.images.tags.fields.base import Field
from cbir.images.tags.fields.tables import NO_PLACE


def _names(pattern: str, names: str) -> set[str]:
    return {pattern.format(name) for name in names.split()}


_LAYOUT = """
    NewSubfileType SubfileType ImageWidth ImageLength ImageHeight BitsPerSample Compression PhotometricInterpretation
    Thresholding FillOrder StripOffsets SamplesPerPixel RowsPerStrip StripByteCounts MinSampleValue MaxSampleValue
    PlanarConfiguration T4Options T6Options PageNumber Predictor ColorMap TileWidth TileLength TileOffsets
    TileByteCounts ExtraSamples SampleFormat SMinSampleValue SMaxSampleValue JPEGTables JPEGProc JpegIFOffset
    JpegIFByteCount YCbCrCoefficients YCbCrSubSampling YCbCrPositioning ReferenceBlackWhite ComponentsConfiguration
    CompressedBitsPerPixel ExifImageWidth ExifImageHeight PixelXDimension PixelYDimension Orientation
    XResolution YResolution ResolutionUnit
"""
_COLOR = "ColorSpace InterColorProfile WhitePoint PrimaryChromaticities TransferFunction Gamma InkSet"
_WRITER = """
    Software ProcessingSoftware ExifVersion FlashPixVersion FlashpixVersion ExifInteroperabilityOffset GPSVersionID
    NativeDigest InteropIndex InteroperabilityIndex InteroperabilityVersion
    InteroperabilityOffset ExifOffset GPSInfo
"""
_EMPTY_GPS = """
    GPSVersionID GPSLatitudeRef GPSLongitudeRef GPSAltitudeRef GPSStatus GPSMeasureMode GPSMapDatum GPSSatellites
    GPSInfo GPSSpeedRef GPSTrackRef GPSImgDirectionRef GPSDestBearingRef GPSProcessingMethod
"""
_NAMES = frozenset(
    # The two tags are Windows' padding, and how far Windows moved the maker's note.
    {"thumbnail", "EXIF tag 59932", "EXIF tag 59933"}
    | _names("EXIF {}", _LAYOUT + _COLOR + _WRITER)
    | _names("EXIF {}" + NO_PLACE, _EMPTY_GPS)
    | _names("XMP xmp:{}", "ColorSpace CreatorTool MetadataDate PixelXDimension PixelYDimension Thumbnails")
    | _names("XMP xmpMM:{}", "DocumentID InstanceID OriginalDocumentID")
    | _names("XMP photoshop:{}", "ColorMode ICCProfile LegacyIPTCDigest")
    | _names("XMP {}", "dc:format xmpNote:HasExtendedXMP")
    | _names("IPTC {}", "1:0 1:90 2:0 OriginatingProgram ProgramVersion")  # Versions and the character set.
    # Resolution, JPEG quality, thumbnails, colour profile, version, IPTC's digest, and the pixels' shape.
    | _names("Photoshop resource {}", "1005 1030 1033 1036 1039 1057 1061 1064")
    | _names("APP0 {} segment", "JFIF JFXX AVI1")
    | {"APP2 ICC_PROFILE segment", "APP14 Adobe segment"}
    | _names(
        "PNG {} chunk", "gAMA cHRM sRGB iCCP cICP mDCV cLLI sBIT bKGD hIST sPLT pHYs tIME iDOT orNT vpAg caNv"
    )
    | _names("PNG {}", "Software software date:create date:modify date:timestamp")
    # ImageMagick's notes on a TIFF source, and what is left when it copies an unknown or long tag into a text.
    | _names("EXIF {}", "alpha endian photometric rows-per-strip")
    | {"PNG unknown", "PNG exif:MakerNote"}
    | _names("PNG {} profile", "icc icm")
    | {"WebP ICCP chunk"}
    | _names("GIF {} extension", "NETSCAPE2.0 ANIMEXTS1.0 ICCRGBG1012 ImageMagick")
)
_PREFIXES = (
    *_names("PNG {}:", "jpeg png icc Thumb:"),  # ImageMagick's notes on how its source was stored.
    "EXIF thumbnail:",
    # Permissions, and what systems and sync clients note about a file for themselves.
    *_names("attribute {}", "security. system. btrfs. user.DOSATTRIB user.com.dropbox.attr com.dropbox.attr"),
    *_names("attribute com.apple.{}", "quarantine provenance macl lastuseddate"),
)
_DEFAULTS = frozenset(
    {Field(name, "0") for name in _names("EXIF {}", "Rating RatingPercent LightSource")}
    | {Field("EXIF GPSDateStamp" + NO_PLACE, date) for date in ("0000:00:00", "1970:01:01")}
)
_ENCODER = re.compile(
    r"""Lav[cf][\d.]+
    | CREATOR:\ gd-jpeg\ v[\d.]+\ \(using\ IJG\ JPEG\ v\d+\),\ (quality\ =\ \d+|default\ quality)
    | Created\ with\ (The\ )?GIMP(\ on\ a\ Mac)?
    | (Created\ by\ GIMP\ version\ [\d.]+\ PNM\ plug-in|CREATOR:\ GIMP\ PNM\ Filter\ Version\ [\d.]+)
    | File\ written\ by\ Adobe\ Photoshop.?\ [\d.]+
    | Intel\(R\)\ JPEG\ Library,\ version\ [\d.,\[\]]+
    | LEAD\ Technologies\ Inc\.\ V[\d.]+
    | Optimized\ by\ JPEGmini\ [\w.]+(\ 0x\w+)?
    | Generated\ by\ OpenCV\ [\w.-]+
    | FBMD[\da-f]+
    | AppleMark | CS=ITU601 | \*
    | \{"shape":\ \[[\d,\ ]+\]\}""",
    re.VERBOSE,
)
_QUALITY_ALONE = re.compile(rb"Ducky\0\x01\0\x04....\0\0", re.DOTALL)  # Photoshop's "Save for Web".


def is_worthless(field: Field) -> bool:
    name, value = field.name.partition(" of page ")[0], field.value
    # The fields in which encoders leave a stock comment. Facebook uses IPTC 2:40.
    if name in ("comment", "EXIF ImageDescription", "EXIF UserComment", "IPTC 2:40"):
        return isinstance(value, str) and bool(_ENCODER.fullmatch(value))
    if name == "APP12 Ducky segment":
        return isinstance(value, bytes) and bool(_QUALITY_ALONE.fullmatch(value))
    return name in _NAMES or name.startswith(_PREFIXES) or field in _DEFAULTS
