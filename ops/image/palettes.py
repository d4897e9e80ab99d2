"""Colour tables of 256 levels."""

import colorsys
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Palette = Literal["viridis", "inferno", "turbo", "jet", "labels"]

# The RGB of every fifth level.
_SAMPLES = {
    "viridis": (
        "44015446085c471063481769481d6f482475472a7a46307e453781433d844142873f48893d4e8a3a538b38598c355e8d33638d31688e"
        "2e6d8e2c718e2a768e297b8e27808e25848e23898e218e8d20928c1f978b1e9c891fa18821a58524aa8328ae802eb37c35b7793dbc74"
        "46c06f50c46a5ac86465cb5e70cf577cd25089d54895d840a2da37b0dd2fbddf26cae11fd8e219e5e419f1e51dfde725"
    ),
    "inferno": (
        "00000402020c0504170a072210092d160b391e0c45260c512f0a5b380962400a67490b6a510e6c59106e61136e69166e71196e781c6d"
        "801f6c88226a902568982766a02a63a82e5fb0315bb73557bf3952c63d4dcc4248d34743d94d3ddf5337e45a31e9612bed6925f1711f"
        "f47918f78212f98b0bfa9407fb9d07fca60cfcb014fbba1ffac42af8cd37f6d746f4e156f2ea69f2f27df5f992fcffa4"
    ),
    "turbo": (
        "30123b36215f3b2f803f3e9c424bb54559cb4666dd4773eb4680f6458cfd4099ff38a5fb2fb2f427bee91fc9dd1ad4d018ddc21ae4b6"
        "22ebaa2ff19b3ff68a52fa7a65fd6979fe598bff4b9cfe40a9fb39b7f735c3f134d0ea34dbe236e5d938eecf3af5c53afaba39fdae35"
        "fea130fe932afc8423f9751df46617ef5811e84b0ce14109d83706ce2d04c32503b71d02a916019b0f018b09027a0403"
    ),
}


@cache
def palette(name: Palette) -> NDArray[np.uint8]:
    """`labels` starts with black, and then has hues that are far from those just before them."""
    levels = np.arange(256)
    if name == "labels":
        colours = 255 * np.array([colorsys.hsv_to_rgb(n * 0.618034 % 1, 0.85 - n % 3 * 0.15, bool(n)) for n in levels])
    elif name == "jet":
        colours = np.clip(382.5 - np.abs(4 * levels[:, None] - [765, 510, 255]), 0, 255)
    else:
        samples = np.frombuffer(bytes.fromhex(_SAMPLES[name]), np.uint8).reshape(-1, 3)
        colours = np.stack([np.interp(levels, levels[::5], channel) for channel in samples.T], 1)
    return np.asarray(np.rint(colours), np.uint8)
