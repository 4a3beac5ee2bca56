"""Model files: one document, held as YAML, JSON or .npz. Reading and writing validate in full."""

import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dynnet.errors import ModelError, ModelWarning
from dynnet.model import limits
from dynnet.model.atomic import atomic_write
from dynnet.model.document import json_text, outline, yaml_text
from dynnet.model.faults import MOST_REPORTED, Fault, Origin, Place, printable
from dynnet.model.spec import ModelSpec
from dynnet.model.validation import doubts, validate

SUFFIXES = (".yaml", ".yml", ".json", ".npz")

_SMALL_ARRAY = 64
_LONGEST_LOCATED = 200_000  # Characters. Beyond it, a prompt answer beats a line number.


def parse_spec(document: Mapping[str, Any]) -> ModelSpec:
    """The spec that a document describes. Its values may be lists or arrays."""
    return _accept(document, Origin())


def to_document(spec: ModelSpec) -> dict[str, Any]:
    """The document of a spec, in plain values that `json` can write."""
    return outline(spec, np.ndarray.tolist)


def read_spec(path: str | os.PathLike[str]) -> ModelSpec:
    """Read a model file. One whose suffix is not .json or .npz is read as YAML."""
    path = Path(path).expanduser()
    read = {".json": _read_json, ".npz": _read_npz}.get(path.suffix.lower(), _read_yaml)
    try:
        document, origin = read(path)
    except OSError as error:
        raise _unreadable(path, f"can't read the model: {error.strerror or error}.") from None
    return _accept(document, origin)


def write_spec(spec: ModelSpec, path: str | os.PathLike[str]) -> None:
    """Write a model file in the format that the suffix names. A failure leaves the old file."""
    suffix = model_suffix(path)
    spec = validate(outline(spec, np.asarray), Origin(f"can't save {path}"))
    with atomic_write(path) as temporary:
        if suffix == ".npz":
            _write_npz(spec, temporary)
        else:
            temporary.write_bytes(_text(spec, path, suffix))


def model_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix of a path that a model can be saved to."""
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise ModelError(f"{path}: a model's file name must end in .yaml, .json or .npz.")
    return suffix


def _accept(document: Any, origin: Origin) -> ModelSpec:
    spec = validate(document, origin)
    if found := doubts(document, spec):
        for message in origin.describe(found):
            warnings.warn(message, ModelWarning, stacklevel=5)
    return spec


def _unreadable(path: Path, text: str, line: int = 0) -> ModelError:
    return ModelError(printable(f"{path}:{line}: {text}" if line else f"{path}: {text}"))


def _text(spec: ModelSpec, path: str | os.PathLike[str], suffix: str) -> bytes:
    """The content of a text file. One that couldn't be loaded again is refused."""
    document = outline(spec, np.asarray)
    if suffix == ".json":
        text = json_text(document)
    else:
        from dynnet.model.yaml_reader import is_too_long

        text = yaml_text(document)
        if is_too_long(text):
            raise ModelError(f"{path}: the model is too large for YAML. Save it as .json or .npz.")
    content = text.encode()
    if len(content) > limits.TEXT_BYTES or _has_too_many_items(text):
        raise ModelError(f"{path}: the model is too large for a text file. Save it as .npz.")
    return content


def _has_too_many_items(text: str) -> bool:
    if len(text) * limits.GROUP_ITEMS <= limits.TEXT_ITEMS:
        return False
    groups = text.count("[") + text.count("{")
    return text.count(",") + (limits.GROUP_ITEMS - 1) * groups > limits.TEXT_ITEMS


def _read_text(path: Path) -> str:
    size = path.stat().st_size or limits.TEXT_BYTES  # A pipe doesn't know its size.
    with path.open("rb") as file:
        content = b"" if size > limits.TEXT_BYTES else file.read(size + 1)
    if max(size, len(content)) > limits.TEXT_BYTES:
        text = f"the file is over the limit of {limits.TEXT_BYTES >> 20} MB for text."
        raise _unreadable(path, f"{text} Keep a large model as .npz.")
    return _decode(content, path)


def _decode(content: bytes, path: Path) -> str:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _unreadable(path, "this is not UTF-8 text. Save the model as UTF-8.", line) from None
    if _has_too_many_items(text):
        cause = f"the text is over the limit of {limits.TEXT_ITEMS:,} items."
        raise _unreadable(path, f"{cause} Keep a large model as .npz.")
    return text


def _read_yaml(path: Path) -> tuple[Any, Origin]:
    from dynnet.model.yaml_reader import YamlFault, YamlReader

    try:
        reader = YamlReader(_read_text(path))
    except YamlFault as fault:
        raise _unreadable(path, str(fault), fault.line) from None
    return reader.document, Origin(str(path), lambda: reader.lines, reader.faults)


def _read_json(path: Path) -> tuple[Any, Origin]:
    return _parse_json(_read_text(path), path, {})


def _parse_json(text: str, path: Path, arrays: dict[str, np.ndarray]) -> tuple[Any, Origin]:
    """The document in a text. Each of `arrays` takes the place of its name."""
    repeated: list[Fault] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and len(repeated) < MOST_REPORTED:
                repeated.append(Fault((), f"the key {key!r} is repeated. Keep one of them."))
            is_reference = key in ("values", "entries", "bias") and isinstance(value, str)
            found[key] = arrays.pop(value, value) if is_reference else value
        return found

    try:
        document = json.loads(text, object_pairs_hook=mapping)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON: {error.msg} (column {error.colno})."
        remedy = "Check that it is complete, with no comments, single quotes or trailing commas."
        raise _unreadable(path, f"{cause} {remedy}", error.lineno) from None
    except RecursionError:
        raise _unreadable(path, f"the nesting is over the limit of {limits.NESTING}.") from None
    except ValueError:
        raise _unreadable(path, "a whole number has thousands of digits. Shorten it.") from None
    if repeated:
        repeated = _locate_in_json(text)[1] or repeated
    return document, Origin(str(path), lambda: _locate_in_json(text)[0], repeated)


def _locate_in_json(text: str) -> tuple[dict[Place, int], list[Fault]]:
    """The lines and the repeated keys. JSON is YAML too, whose slower parser gives both."""
    from dynnet.model.yaml_reader import YamlFault, YamlReader

    try:
        reader = YamlReader(text.replace("\t", " "), _LONGEST_LOCATED)
    except YamlFault:
        return {}, []
    return reader.lines, reader.faults


def _write_npz(spec: ModelSpec, path: Path) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> Any:
        if array.size <= _SMALL_ARRAY:
            return array
        name = f"array{len(arrays)}"
        arrays[name] = array.astype(np.int32) if array.dtype.kind == "i" else array
        return name

    text = json_text(outline(spec, set_aside))
    with path.open("wb") as file:
        np.savez(file, document=np.frombuffer(text.encode(), np.uint8), **arrays)


def _read_npz(path: Path) -> tuple[Any, Origin]:
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = _unpack(archive, path.stat().st_size)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise _unreadable(path, f"this is not a usable .npz model: {error}") from None
    return _parse_json(_decode(arrays.pop("document").tobytes(), path), path, arrays)


def _unpack(archive: zipfile.ZipFile, packed_bytes: int) -> dict[str, np.ndarray]:
    members = archive.infolist()
    if "document.npy" not in archive.namelist():
        raise ValueError("it holds no model document. Is it a data file?")
    unpacked = sum(member.file_size for member in members)
    limit = min(limits.ARCHIVE_BYTES, 10 * packed_bytes + limits.ARCHIVE_GROWTH)
    if unpacked > limit:
        raise ValueError(f"it unpacks to {unpacked:,} bytes, over the limit of {limit:,}.")
    arrays = {}
    for member in members:
        # Other methods of compression can't be stopped at the size that the archive declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is compressed in a way that NumPy doesn't use.")
        with archive.open(member) as file:
            try:
                array = np.lib.format.read_array(file, allow_pickle=False)
            except Exception as error:  # NumPy passes on whatever parsing a damaged header raises.
                raise ValueError(f"{member.filename} is damaged: {error}") from None
        if array.dtype.kind not in "iuf":
            raise ValueError(f"{member.filename} doesn't hold numbers.")
        arrays[member.filename.removesuffix(".npy")] = array
    return arrays
