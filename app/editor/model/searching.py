"""Rank ops by what the user wants done."""

import re
from collections.abc import Sequence
from functools import cache

from clflow.app.editor.core import Op, is_operator

# What people call each job, and the ops that do it, best first.
_PURPOSES = {
    "edge, gradient, contour, outline": "image.Sobel image.Canny vision.Caliper vision.FitLine",
    "count objects, blobs, connected components, particles, cells, nuclei": (
        "image.Label image.SplitTouching image.Measure vision.Count"
    ),
    "count people, count cars, traffic, line crossing, tripwire": "vision.Count vision.Track",
    "blur, smooth, denoise, noise, soften": "image.GaussianBlur image.Median image.Filter",
    "sharpen, convolve, kernel": "image.Filter Conv opencl.Kernel",
    "binarise, binarize, segment, mask, otsu, foreground": (
        "image.Threshold image.InRange image.SplitTouching image.Watershed vision.Background"
    ),
    "separate touching, declump, split": "image.SplitTouching image.Watershed",
    "erode, dilate, open, close, tophat, clean up, despeckle": "image.Morphology image.FillHoles image.ClearBorder",
    "area, size, region properties, regionprops, analyze particles, centroid, intensity": "image.Measure",
    "width, gauge, distance, length, thickness": "vision.Caliper image.Distance vision.FitCircle",
    "diameter, radius, hole, hough": "vision.FitCircle vision.FitLine",
    "template, find part, locate, pattern, search": "vision.Match vision.Align",
    "rotate, turn, perspective, affine, deskew, flip": "image.Warp vision.Align",
    "scale, shrink, enlarge, upsample, downsample, zoom": "image.Resize image.Letterbox",
    "roi, cut out, region of interest": "image.Crop image.Region",
    "contrast, brightness, levels, stretch, histogram": "image.Normalize image.Clahe image.Equalize",
    "shading, uneven light, vignette, illumination": "image.FlatField image.Morphology",
    "grey, grayscale, greyscale, monochrome": "image.Gray",
    "colour, hsv, lab, convert color": "image.Color image.InRange image.Colormap",
    "motion, moving, background subtraction": "vision.Background flow.Previous",
    "follow, tracker, id": "vision.Track",
    "detect, yolo, bounding boxes": "vision.DecodeBoxes vision.Nms onnx.Model",
    "barcode, qr code, data matrix": "vision.ReadCodes",
    "ocr, read text": "vision.TextBoxes text.CtcDecode io.ReadText",
    "overlay, annotate, paint, visualise, visualize": "vision.Draw image.Composite image.Colormap",
    "pass fail, verdict, reject, limits, tolerance": "flow.Check math.Expression",
    "formula, calculate, arithmetic, maths": "math.Expression",
    "load, open, import, photo, picture": "io.ReadImage io.ReadVideo io.ReadStack io.ReadTensor",
    "camera, webcam, stream, rtsp, movie": "io.ReadVideo",
    "save, export": "io.WriteImage io.WriteTable io.WriteVideo io.WriteTensor",
    "csv, spreadsheet, excel, report": "io.WriteTable table.Make table.Summarize",
    "statistics, average, group by": "table.Summarize ReduceMean",
    "neural network, inference, cnn": "onnx.Model image.ToTensor",
    "llm, language model, chat, complete, whisper, transcribe, speech": "text.Generate text.Detokenize audio.LogMel",
    "sound, wav, mp3, recording": "io.ReadAudio io.WriteAudio audio.LogMel",
    "maxima, spots, dots": "image.Peaks",
    "thin, centre line": "image.Skeleton",
    "maximum projection, mip, z stack": "image.Project io.ReadStack",
}


def summary(op: Op) -> str:
    return " ".join(op.help.partition("\n\n")[0].split())


@cache
def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def _starts(typed: Sequence[str], words: Sequence[str]) -> bool:
    """Whether each typed word starts one of these, with or without a plural's s."""
    return all(any(word.startswith(each) or word == each.removesuffix("s") for word in words) for each in typed)


def _rank(op: Op) -> int:
    return ("." in op.name) + 1 if is_operator(op.name) else 0


def matching(ops: Sequence[Op], text: str) -> list[Op]:
    """Best first. Among equals, clflow's own ops come before ONNX's, and those before other domains'."""
    typed = re.findall(r"[a-z0-9]+", text.lower())
    if not typed:
        return sorted(ops, key=lambda op: _rank(op))
    joined = "".join(typed)
    meant: dict[str, int] = {}
    for phrases, names in _PURPOSES.items() if len(joined) > 2 else ():
        if any(_starts(typed, _words(phrase)) for phrase in phrases.split(", ")):
            meant = {name: place for place, name in enumerate(names.split())} | meant

    def rank(op: Op) -> tuple[int, int, int] | None:
        short = op.name.rpartition(".")[2].lower()
        tests = (
            joined in (short, "".join(_words(op.name))),
            short.startswith(joined) and not is_operator(op.name),
            op.name in meant,
            short.startswith(joined),
            _starts(typed, _words(op.name)),
            _starts(typed, _words(summary(op))),
            joined in op.name.lower().replace(".", ""),
            _starts(typed, _words(op.help)),
        )
        return (tests.index(True), _rank(op), meant.get(op.name, 0)) if any(tests) else None

    ranked = [(found, place) for place, op in enumerate(ops) if (found := rank(op))]
    return [ops[place] for _, place in sorted(ranked)]
