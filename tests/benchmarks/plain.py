"""The scripts that an expert would write with OpenCV and ONNX Runtime: plain.py EXAMPLE PHOTOS OUT [MODEL NAMES]

OpenCV and ONNX Runtime let go of Python's lock, so each core takes whole photos, on a thread of its own.
"""

import csv
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np


def for_each(photos, work):
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, photos))


@lru_cache(8)
def sheet(shape, colour):
    return cv2.merge([np.full(shape, level, np.uint8) for level in colour])


def marked_edges(photo, rgb=False):
    gray = cv2.cvtColor(photo.astype(np.float32), cv2.COLOR_RGB2GRAY if rgb else cv2.COLOR_BGR2GRAY)
    smooth = cv2.GaussianBlur(gray, (13, 13), 2)
    across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, dst=gray)
    slope = cv2.magnitude(across, cv2.Sobel(smooth, cv2.CV_32F, 0, 1), smooth)
    ink = sheet(gray.shape, (255, 64, 0) if rgb else (0, 64, 255))
    return cv2.copyTo(ink, cv2.compare(slope, 40, cv2.CMP_GT), photo.copy())


def edges(photos, out):
    for_each(photos, lambda path: cv2.imwrite(out / f"{path.stem}-edges.png", marked_edges(cv2.imread(path))))


def inspect_parts(photos, out):
    square, disc = np.ones((81, 81), np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))

    def inspect(path):
        photo, rows = cv2.imread(path), []
        gray = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
        level = cv2.morphologyEx(cv2.GaussianBlur(gray, (7, 7), 1), cv2.MORPH_TOPHAT, square)
        bright = cv2.copyMakeBorder(cv2.threshold(level, 0, 1, cv2.THRESH_OTSU)[1], 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        solid = cv2.compare(cv2.floodFill(bright, None, (0, 0), 2)[1][1:-1, 1:-1], 2, cv2.CMP_NE)
        _, labels, stats, centres = cv2.connectedComponentsWithStats(cv2.morphologyEx(solid, cv2.MORPH_OPEN, disc))
        for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= 200) + 1:
            left, top, width, height, area = stats[label].tolist()
            window = np.s_[top : top + height, left : left + width]
            mask = (labels[window] == label).view(np.uint8)
            outline = cv2.arcLength(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0], True)
            roundness, mean = 4 * np.pi * area / outline**2, cv2.mean(gray[window], mask)[0]
            rows.append((path.name, label, area, *centres[label], left, top, width, height, outline, roundness, mean))
            colour = (90, 220, 60) if roundness > 0.5 else (40, 50, 255)
            cv2.rectangle(photo, (left, top, width, height), colour, 2)
            cv2.putText(photo, str(label), (left, top - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 2)
        cv2.imwrite(out / f"{path.stem}-parts.png", photo)
        return rows

    header = ("item", "label", "area", "x", "y", "left", "top", "width", "height", "perimeter", "circularity", "mean")
    write_table(out / "parts.csv", header, for_each(photos, inspect))


def classify(photos, out, model, names):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, names = onnxruntime.InferenceSession(model, options), json.loads(Path(names).read_text())["id2label"]
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def best_five(path):
        photo = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        height, width = (round(side * 236 / min(photo.shape[:2])) for side in photo.shape[:2])
        top, left = (height - 224) // 2, (width - 224) // 2
        centre = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)[top : top + 224, left : left + 224]
        logits = session.run(None, {"x": (cv2.dnn.blobFromImage(centre, 1 / 255) - mean) / std})[0][0]
        powers = np.exp(logits - logits.max())
        chances = powers / powers.sum()
        return [(path.name, rank, names[str(n)], chances[n]) for rank, n in enumerate(np.argsort(-chances)[:5], 1)]

    write_table(out / "classes.csv", ("item", "rank", "name", "score"), for_each(photos, best_five))


def write_table(path, header, each_photos_rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *(row for rows in each_photos_rows for row in rows)])


if __name__ == "__main__":
    example, folder, results, *more = sys.argv[1:]
    Path(results).mkdir()
    globals()[example.replace("-", "_")](sorted(Path(folder).glob("*.jpg")), Path(results), *more)
