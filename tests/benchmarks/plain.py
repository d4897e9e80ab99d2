"""The scripts that a user would write with OpenCV and ONNX Runtime: plain.py EXAMPLE PHOTOS OUT [MODEL NAMES]"""

import csv
import json
import sys
from pathlib import Path

import cv2
import numpy as np


def marked_edges(photo, rgb=False):
    gray = cv2.cvtColor(photo.astype(np.float32), cv2.COLOR_RGB2GRAY if rgb else cv2.COLOR_BGR2GRAY)
    smooth, marked = cv2.GaussianBlur(gray, (13, 13), 2), photo.copy()
    slope = cv2.magnitude(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))
    marked[slope > 40] = (255, 64, 0) if rgb else (0, 64, 255)
    return marked


def edges(photos, out):
    for path in photos:
        cv2.imwrite(out / f"{path.stem}-edges.png", marked_edges(cv2.imread(path)))


def inspect_parts(photos, out):
    rows = [("item", "label", "area", "x", "y", "left", "top", "width", "height", "perimeter", "circularity", "mean")]
    for path in photos:
        photo = cv2.imread(path)
        gray = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
        level = cv2.morphologyEx(cv2.GaussianBlur(gray, (7, 7), 1), cv2.MORPH_TOPHAT, np.ones((81, 81), np.uint8))
        bright = np.pad(cv2.threshold(level, 0, 1, cv2.THRESH_OTSU)[1], 1)
        solid = (cv2.floodFill(bright, None, (0, 0), 2)[1][1:-1, 1:-1] != 2).astype(np.uint8)
        clean = cv2.morphologyEx(solid, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
        _, labels, stats, centres = cv2.connectedComponentsWithStats(clean)
        for label, (left, top, width, height, area) in enumerate(stats):
            if label and area >= 200:
                window = np.s_[top : top + height, left : left + width]
                mask = (labels[window] == label).astype(np.uint8)
                outline = cv2.arcLength(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0], True)
                roundness, mean = 4 * np.pi * area / outline**2, cv2.mean(gray[window], mask)[0]
                rows.append(
                    (path.name, label, area, *centres[label], left, top, width, height, outline, roundness, mean)
                )
                colour = (90, 220, 60) if roundness > 0.5 else (40, 50, 255)
                cv2.rectangle(photo, (left, top, width, height), colour, 2)
                cv2.putText(photo, str(label), (left, top - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 2)
        cv2.imwrite(out / f"{path.stem}-parts.png", photo)
    write_table(out / "parts.csv", rows)


def classify(photos, out, model, names):
    import onnxruntime

    session, names = onnxruntime.InferenceSession(model), json.loads(Path(names).read_text())["id2label"]
    rows, (mean, std) = [("item", "rank", "name", "score")], np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for path in photos:
        photo = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        height, width = (round(side * 236 / min(photo.shape[:2])) for side in photo.shape[:2])
        top, left = (height - 224) // 2, (width - 224) // 2
        centre = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)[top : top + 224, left : left + 224]
        logits = session.run(None, {"x": ((centre / np.float32(255) - mean) / std).transpose(2, 0, 1)[None]})[0][0]
        chances = np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()
        rows += [(path.name, rank, names[str(n)], chances[n]) for rank, n in enumerate(np.argsort(-chances)[:5], 1)]
    write_table(out / "classes.csv", rows)


def write_table(path, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


if __name__ == "__main__":
    example, folder, results, *more = sys.argv[1:]
    Path(results).mkdir()
    globals()[example.replace("-", "_")](sorted(Path(folder).glob("*.jpg")), Path(results), *more)
