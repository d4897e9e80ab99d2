"""Write and read the zip file. Nothing in it is believed before it has been checked.

Its manifest lists every other member with its SHA-256. Those under `files/` are the workflow and what it reads, and
are a promised format. Those under `compiled/` are kits, which are only a cache.
"""

import hashlib
import json
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

from clflow.dataflow.drafts import flush_to_disk, write_whole
from clflow.dataflow.errors import Problem, WorkflowError
from clflow.ops.io.paths import is_plainly_inside

VERSION = 1
MANIFEST, FILES, COMPILED = "bundle.json", "files", "compiled"

MOST_MEMBERS = 50_000
MOST_BYTES = 64 << 30  # unpacked
_MOST_MANIFEST_BYTES = 16 << 20
_MOST_GROWTH = 20  # times the file's size, once it unpacks to more than the next
_SMALL_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Manifest:
    """`workflow` lies in `files/`. A model has nowhere else to keep its `defaults` and its `precision`."""

    workflow: str
    members: Mapping[str, str]
    defaults: Mapping[str, str] = field(default_factory=dict)
    precision: str | None = None

    def under(self, part: str) -> dict[str, str]:
        return {name: checksum for name, checksum in self.members.items() if name.startswith(f"{part}/")}

    @property
    def digest(self) -> str:
        """Of all that can affect a result."""
        return _digest([self.workflow, self.under(FILES), self.defaults, self.precision])

    @property
    def compiled_digest(self) -> str:
        return _digest(self.under(COMPILED))[:16]  # Windows allows a path only 260 characters


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def is_member_name(name: str) -> bool:
    """Whether it, and so each ending of it, leads only downwards."""
    return all(part not in ("", ".") and is_plainly_inside(part) for part in name.split("/"))


def checksums(folder: Path, part: str) -> dict[str, str]:
    """By member's name, of the files under one of the folder's two parts."""
    found = {}
    for path in sorted(filter(Path.is_file, (folder / part).rglob("*"))):
        with path.open("rb") as stream:
            found[path.relative_to(folder).as_posix()] = hashlib.file_digest(stream, "sha256").hexdigest()
    return found


def write_bundle(out: Path, manifest: Manifest, folder: Path) -> None:
    """Nothing is compressed: weights hardly shrink, and a first start would take several times as long."""

    def write(draft: Path) -> None:
        with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, json.dumps({"version": VERSION, **asdict(manifest)}, indent=1))
            for name in manifest.members:
                archive.write(folder / name, name)
            _require_modest(archive.infolist(), MOST_BYTES, out)
        flush_to_disk(draft)

    write_whole(out, write)


def refusal(message: str, file: Path) -> WorkflowError:
    return WorkflowError([Problem(message, str(file))])


@contextmanager
def _noticing_damage(file: Path, message: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError) as error:
        raise refusal(f"{message}; copy or build it again", file) from error


class Archive:
    """An open bundle, whose list of members is sound and is the manifest's. `sizes` are theirs."""

    def __init__(self, file: Path, stream: BinaryIO):
        self._file = file
        with _noticing_damage(file, "this is not a bundle, or it is cut short"):
            self._zip = zipfile.ZipFile(stream)
        members = self._zip.infolist()
        length = file.stat().st_size
        _require_modest(members, length, file)
        self.manifest = self._read_manifest(length)
        self.sizes: dict[str, int] = {}
        for member in members:
            self._require_sound(member, length)
            if member.filename in self.sizes:
                raise refusal(f'the bundle has been altered: it holds "{member.filename}" twice', file)
            if not member.is_dir():
                self.sizes[member.filename] = member.file_size
        del self.sizes[MANIFEST]
        self._require_listed()

    def _require_sound(self, member: zipfile.ZipInfo, length: int) -> None:
        name = member.filename
        if not is_member_name(name.removesuffix("/")):
            raise refusal(f'the bundle holds "{name}", a path that leaves it', self._file)
        if stat.S_ISLNK(member.external_attr >> 16):
            raise refusal(f'the bundle holds the link "{name}", which could lead out of it', self._file)
        # The library does not bound what it unpacks at a time by any other method.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise refusal(f'the bundle has been altered: "{name}" is neither stored nor deflated', self._file)
        if not 0 <= member.header_offset < length:
            raise refusal("the bundle is damaged, or cut short; copy or build it again", self._file)

    def _read_manifest(self, length: int) -> Manifest:
        member = self._zip.NameToInfo.get(MANIFEST)
        if member is None:
            raise refusal(f"this is not a bundle: it has no {MANIFEST}", self._file)
        if member.file_size > _MOST_MANIFEST_BYTES:
            raise refusal(f"its {MANIFEST} is over the limit of {_MOST_MANIFEST_BYTES >> 20} MiB", self._file)
        self._require_sound(member, length)
        with (
            _noticing_damage(self._file, f"the bundle is damaged or has been altered, in its {MANIFEST}"),
            self._zip.open(member) as stream,
        ):
            match json.loads(stream.read(_MOST_MANIFEST_BYTES)):
                case {"version": int(version)} if version > VERSION:
                    message = f"the bundle is version {version}, newer than this clflow reads ({VERSION})"
                    raise refusal(f"{message}; upgrade clflow", self._file)
                case {
                    "version": 1,
                    "workflow": str(workflow),
                    "members": dict(members),
                    "defaults": dict(defaults),
                    "precision": str() | None as precision,
                } if all(isinstance(each, str) for each in (*members.values(), *defaults.values())):
                    return Manifest(workflow, members, defaults, precision)
            raise ValueError("an entry is missing, or of the wrong type")

    def _require_listed(self) -> None:
        manifest = self.manifest
        if "/" in manifest.workflow or not is_member_name(manifest.workflow):
            raise refusal(f'its workflow is "{manifest.workflow}", a path that leaves its {FILES} folder', self._file)
        if extra := self.sizes.keys() - manifest.under(FILES).keys() - manifest.under(COMPILED).keys():
            raise refusal(f'the bundle has been altered: "{min(extra)}" does not belong in it', self._file)
        if missing := {*manifest.members, f"{FILES}/{manifest.workflow}"} - self.sizes.keys():
            raise refusal(f'the bundle has been altered: "{min(missing)}" is missing', self._file)

    def verify(self, name: str, copy: BinaryIO | None = None) -> None:
        """Read a member through, into `copy` if there is one, and raise unless it has its checksum."""
        digest = hashlib.sha256()
        with _noticing_damage(self._file, f'the bundle is damaged or has been altered, in "{name}"'):
            with self._zip.open(name) as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    if copy:
                        copy.write(chunk)
            if digest.hexdigest() != self.manifest.members[name]:
                raise ValueError("its checksum differs")


def _require_modest(members: list[zipfile.ZipInfo], length: int, file: Path) -> None:
    """By the sizes that it states. The library unpacks no more than those."""
    total = sum(member.file_size for member in members)
    if len(members) > MOST_MEMBERS:
        raise refusal(f"the bundle has {len(members):,} files, over the limit of {MOST_MEMBERS:,}", file)
    if total > MOST_BYTES:
        raise refusal(f"the bundle unpacks to {total >> 30:,} GiB, over the limit of {MOST_BYTES >> 30} GiB", file)
    if total > max(_SMALL_BYTES, _MOST_GROWTH * length):
        message = f"the bundle unpacks to {total >> 20:,} MiB, over the limit of {_MOST_GROWTH} times its own size"
        raise refusal(message, file)
