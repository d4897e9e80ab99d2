"""Fetch files from the Hugging Face hub, through its cache."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from clflow.ops.errors import OpError
from clflow.ops.io.extras import extra

SCHEME = "hf://"

# A revision's slashes are written %2F, except in the hub's own references.
_ADDRESS = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?/(?P<path>.+)"
)


@dataclass(frozen=True)
class _Address:
    kind: str
    repository: str
    revision: str | None
    path: PurePosixPath


_folders: dict[Path, _Address] = {}  # of the cache, with the folder of the hub that each stands for


def fetch(text: str) -> Path:
    parts = _ADDRESS.fullmatch(text)
    if parts is None:
        raise OpError(f'"{text}" should read {SCHEME}OWNER/REPO/PATH or {SCHEME}OWNER/REPO@REVISION/PATH')
    revision = parts["revision"] and unquote(parts["revision"])
    address = _Address(parts["kind"] or "model", parts["repository"], revision, PurePosixPath(parts["path"]))
    file = _download(address, text)
    # The cache names a snapshot by its commit, so a file's neighbours are of the same one.
    commit = file.parents[len(address.path.parts) - 1].name
    _folders[file.parent] = replace(address, revision=commit, path=address.path.parent)
    return file


def fetch_beside(folder: Path, name: str) -> None:
    """If `folder` holds a file that was fetched, get another that it names, as a model does its weights."""
    if (address := _folders.get(folder)) and not (folder / name).exists():
        _download(replace(address, path=address.path / name), f"{name} of {address.repository}")


def _download(address: _Address, what: str) -> Path:
    hub = extra("huggingface_hub", "models")
    logging.getLogger(__name__).info("Fetching %s", what)
    try:
        return Path(
            hub.hf_hub_download(
                address.repository, str(address.path), repo_type=address.kind, revision=address.revision
            )
        )
    except Exception as error:  # its own errors share no base with those of its HTTP client
        reason = str(error).strip().rpartition("\n")[2] or type(error).__name__
        raise OpError(f"cannot fetch {what}: {reason}") from error
    finally:
        logging.getLogger(__name__).info("")
