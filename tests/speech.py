"""Recordings of known words, spoken by FFmpeg's flite."""

import shutil
import subprocess

import pytest

SENTENCES = (
    "The belt stopped because a washer was stuck under the guide.",
    "We opened the cover, and found that two screws had come loose.",
    "Nobody knows why the second machine runs faster in the morning.",
    "The engineers will measure its temperature every hour for a week.",
    "If the numbers agree, they will order a larger fan.",
    "Please remember to close the door when you leave the laboratory.",
    "The visitors had many questions about the robot.",
    "A small boat crossed the river before the storm began.",
    "She found an old map behind the kitchen door.",
    "Our train leaves early, so we should go to bed now.",
    "The children built a castle of sand near the water.",
    "He plays the piano every evening after dinner.",
)


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs FFmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def speak(text, file, *options):
    ffmpeg("-f", "lavfi", "-i", f"flite=text='{text}':voice=slt", *options, file)
