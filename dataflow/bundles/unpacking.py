"""Unpack a bundle into the cache, once. Its plugins and kits stay packed until its code is allowed.

A copy's folder is named by the manifest's checksums, and each file is checked before it appears there. So runs may
share a copy, and no bundle can put anything into another's.
"""

import logging
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clflow.dataflow.bundles.archive import COMPILED, FILES, Archive, Manifest, refusal
from clflow.dataflow.cache_files import identity_of, name_for
from clflow.dataflow.drafts import write_whole
from clflow.devices import Device, kits, list_devices
from clflow.devices.driver import CACHE
from clflow.devices.memory import describe_size
from clflow.devices.workers import Workers
from clflow.ops.io import paths

FOLDER = CACHE / "bundles"

_MOST_BYTES = 8 << 30
_SPARED_SECONDS = 7 * 24 * 3600  # since it was opened; a job or a service may still be reading it
_UNTOUCHED = 1_000_000_000  # the time of change that an unpacked file is given, so that any later one shows
_THREADS = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bundle:
    """The bundle `file`, and the `home` that it is unpacked in. `sizes` are its members'."""

    file: Path
    manifest: Manifest
    sizes: Mapping[str, int]
    home: Path

    @property
    def folder(self) -> Path:
        """Of its workflow, and all that this reads."""
        return self.home / FILES

    @property
    def workflow(self) -> Path:
        return self.folder / self.manifest.workflow

    @property
    def kits(self) -> list[Path]:
        """Those that are unpacked for this machine's devices."""
        return list(filter(Path.is_dir, map(self.kit_for, list_devices())))

    def kit_for(self, device: Device) -> Path:
        return self._compiled / kits.name_of(device)

    def allow_code(self) -> None:
        """Unpack its plugins, and the kits for this machine's devices, which are used from now on."""
        if missing := self.missing(allow_code=True):
            with _opened(self.file) as archive:
                if archive.manifest != self.manifest:
                    raise refusal("the bundle has changed since it was loaded; load it again", self.file)
                _unpack(archive, self.file, missing, verify_others=False)
        for kit in self.kits:
            kits.trust(kit)

    def missing(self, *, allow_code: bool) -> dict[str, Path]:
        """The members that are wanted and are not unpacked, each with its place."""
        missing = {}
        for name in self.manifest.under(FILES):
            is_wanted = allow_code or not name.lower().endswith(".py")
            if is_wanted and _size_and_time(self.home / name) != (self.sizes[name], _UNTOUCHED):
                missing[name] = self.home / name
        for kit in map(self.kit_for, list_devices() if allow_code else ()):
            for name in self.manifest.under(f"{COMPILED}/{kit.name}"):
                place = self._compiled / name.removeprefix(f"{COMPILED}/")
                if _size_and_time(place)[0] != self.sizes[name]:  # these have checksums of their own
                    missing[name] = place
        return missing

    @property
    def _compiled(self) -> Path:
        return self.home / f"{COMPILED}-{self.manifest.compiled_digest}"


def open_bundle(file: Path, allow_code: bool) -> Bundle:
    """All of it is checked the first time, and whenever the file has changed."""
    state = identity_of(file)
    with _opened(file) as archive:
        bundle = Bundle(file, archive.manifest, archive.sizes, FOLDER / archive.manifest.digest)
        checked = bundle.home / f"checked-{name_for(state)}"
        missing = bundle.missing(allow_code=allow_code)
        if missing or not checked.exists():
            _trim(spared=bundle.home)
            _unpack(archive, file, missing, verify_others=not checked.exists())
            checked.touch()
    with suppress(OSError):
        os.utime(bundle.home)
    paths.bundles[bundle.folder] = file
    return bundle


def unpack_files(file: Path, folder: Path) -> Manifest:
    """Put a bundle's workflow, and what it reads, in a folder of the caller's."""
    with _opened(file) as archive:
        places = {name: folder / name.removeprefix(f"{FILES}/") for name in archive.manifest.under(FILES)}
        _unpack(archive, file, places, verify_others=True)
    return archive.manifest


@contextmanager
def _opened(file: Path) -> Iterator[Archive]:
    with paths.require_file(file).open("rb") as stream:
        yield Archive(file, stream)


def _size_and_time(path: Path) -> tuple[int, float]:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime
    return -1, 0


def _unpack(archive: Archive, file: Path, places: Mapping[str, Path], *, verify_others: bool) -> None:
    """On several threads, since checksums take most of the time."""
    if places:
        needed = sum(archive.sizes[name] for name in places)
        folder = paths.nearest(next(iter(places.values())))
        if needed > shutil.disk_usage(folder).free:
            raise refusal(f"there is no room in {folder} for the {describe_size(needed)} that it unpacks to", file)

    def fill(name: str, draft: Path) -> None:
        with draft.open("wb") as copy:
            archive.verify(name, copy)
        os.utime(draft, (_UNTOUCHED, _UNTOUCHED))

    def take(name: str) -> None:
        if name in places:
            write_whole(places[name], partial(fill, name))
        else:
            archive.verify(name)

    names = sorted(archive.sizes if verify_others else places, key=archive.sizes.__getitem__, reverse=True)
    workers = Workers(_THREADS, "clflow-unpack")
    _log.info("Unpacking %s", file.name)
    try:
        futures = [workers.submit(take, name) for name in names]
        # All are waited for, so that none is still writing when the caller clears up.
        for error in filter(None, [future.exception() for future in futures]):
            raise error
    finally:
        workers.drop_waiting()
        _log.info("")


def _trim(spared: Path) -> None:
    """Delete the copies that were opened longest ago, down to the limit."""
    with suppress(OSError):
        homes = sorted((home.stat().st_mtime, home) for home in FOLDER.iterdir())
        sizes = {home: sum(each.stat().st_size for each in home.rglob("*")) for _, home in homes}
        excess = sum(sizes.values()) - _MOST_BYTES
        for opened, home in homes:
            if excess > 0 and home != spared and opened < time.time() - _SPARED_SECONDS:
                shutil.rmtree(home, ignore_errors=True)
                excess -= sizes[home]
