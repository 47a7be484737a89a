"""The demo's images: scikit-learn's digits, or as much of the user's folder as suits a demo."""

import io
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from PIL import Image

from alnair.errors import InvalidInputError, NotFoundError
from alnair_cli.demo import interrupts

MAX_CLASSES = 20
MAX_IMAGES = 2000
MAX_TOTAL_BYTES = 256 * 2**20
MAX_TOTAL_PIXELS = 300 * 10**6  # every epoch decodes them all
MAX_IMAGE_BYTES = MAX_TOTAL_BYTES // 4
MAX_IMAGE_PIXELS = MAX_TOTAL_PIXELS // 4

# As ImageFolder's. Importing those would load PyTorch, and delay the word on a wrong path.
EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

_LAYOUT = "give --data a folder laid out as CLASS/IMAGE"


@dataclass(frozen=True)
class Picture:
    label: int
    suffix: str
    content: bytes
    pixels: int


@dataclass(frozen=True)
class Summary:
    source: str
    image_count: int
    class_count: int
    left_out: list[str]


@dataclass(frozen=True)
class Images:
    source: str
    pictures: list[Picture]
    left_out: list[str]

    def summary(self) -> Summary:
        labels = {picture.label for picture in self.pictures}
        return Summary(self.source, len(self.pictures), len(labels), self.left_out)

    def write(self, folder: Path) -> None:
        for number, picture in enumerate(self.pictures):
            interrupts.check()
            path = folder / f"{picture.label:02}" / f"{number:04}{picture.suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(picture.content)


def digits() -> Images:
    from sklearn.datasets import load_digits

    scans, pictures = load_digits(), []
    for ink, label in zip(scans.images, scans.target, strict=True):
        png = io.BytesIO()
        Image.fromarray((ink * 255 / scans.images.max()).astype("uint8")).save(png, "PNG")
        pictures.append(Picture(int(label), ".png", png.getvalue(), ink.size))
    return Images("scikit-learn's digits", pictures, left_out=[])


def from_folder(uri: str) -> Images:
    classes = _class_folders(uri)
    pictures, left_out = _take_evenly(classes[:MAX_CLASSES])
    if len(classes) > MAX_CLASSES:
        left_out.append(f"{len(classes) - MAX_CLASSES:,} of {len(classes):,} classes")
    images = Images(uri, pictures, left_out)
    if images.summary().class_count < 2:
        raise InvalidInputError(f"{uri!r} has under two classes of readable images: {_LAYOUT}")
    return images


def _class_folders(uri: str) -> list[Path]:
    if "://" in uri:
        raise InvalidInputError(f"{uri!r} is not a folder: copy or mount it, and {_LAYOUT}")
    root = Path(os.path.expanduser(uri))  # noqa: PTH111 (Path's own fails on an unknown user)
    if not (uri and root.is_dir()):
        raise NotFoundError(f"there is no folder {uri!r}: {_LAYOUT}")
    folders = sorted(path for path in root.iterdir() if _is_wanted(path.name))
    if not (classes := [folder for folder in folders if any(_image_paths(folder))]):
        raise NotFoundError(f"{uri!r} has no images in class folders: {_LAYOUT}")
    return classes


def _take_evenly(classes: Sequence[Path]) -> tuple[list[Picture], list[str]]:
    """Take an image from each class in turn, until a bound is reached. Say what was left out."""
    pictures: list[Picture] = []
    left_out = []
    tally: Counter[str] = Counter()
    for label, path in _in_turn(classes):
        interrupts.check()
        if (
            len(pictures) == MAX_IMAGES
            or tally["bytes"] >= MAX_TOTAL_BYTES
            or tally["pixels"] >= MAX_TOTAL_PIXELS
        ):
            left_out.append(f"all images after the first {len(pictures):,}")
            break
        if picture := _read(label, path):
            pictures.append(picture)
            tally.update(bytes=len(picture.content), pixels=picture.pixels)
        else:
            tally.update(unusable=1)
    if tally["unusable"]:
        left_out.append(f"{tally['unusable']:,} broken or huge")
    return pictures, left_out


def _in_turn(classes: Sequence[Path]) -> Iterator[tuple[int, Path]]:
    rounds = zip_longest(*map(_image_paths, classes))
    return ((label, path) for paths in rounds for label, path in enumerate(paths) if path)


def _image_paths(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        interrupts.check()
        folders[:] = sorted(filter(_is_wanted, folders))
        for name in sorted(filter(_is_wanted, names)):
            if name.lower().endswith(EXTENSIONS):
                yield Path(parent, name)


def _is_wanted(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _read(label: int, path: Path) -> Picture | None:
    """Decode it once now, so that one broken file cannot end the training."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
            return None
        content = path.read_bytes()
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as image:
            if (pixels := image.width * image.height) > MAX_IMAGE_PIXELS:
                return None
            image.convert("RGB")
    except Exception:  # Pillow's decoders raise errors of many kinds
        return None
    return Picture(label, path.suffix, content, pixels)
