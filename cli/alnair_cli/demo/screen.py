"""The demo's figures, on one screen of 80 columns and 24 lines."""

import textwrap

from alnair.units import format_size
from alnair_cli.demo.sharing import WINDOW_S
from alnair_cli.demo.tour import Figures

COLUMNS = 80
_INDENT = "  "


def render(figures: Figures) -> str:
    title = f"Alnair demo: all figures were measured in this run, of {figures.elapsed_s:.0f} s"
    sections = ([title], _training(figures), _cache(figures), _gpu(figures), _recording(figures))
    return "\n" + "\n\n".join(map("\n".join, sections))


def _training(figures: Figures) -> list[str]:
    data, held_out_count = figures.data, figures.trainings[0].held_out_count
    heading = f"Training on {data.image_count:,} images in {data.class_count} classes, from "
    rows = [
        _row(
            t.user,
            f"{t.accuracy_percent:.1f}%",
            f"{t.cold_read_s * 1000:,.0f} ms",
            f"{t.warm_read_s * 1000:,.0f} ms",
            f"{t.cold_epoch_s:.2f} s",
            f"{t.warm_epoch_s:.2f} s",
        )
        for t in figures.trainings
    ]
    return [
        heading + _tail(data.source, COLUMNS - len(heading)),
        *_note(f"Left out: {'; '.join(data.left_out)}" if data.left_out else "", max_lines=1),
        _row("user", "accuracy", "cold read", "warm read", "cold epoch", "warm epoch"),
        *rows,
        *_note(
            f"Accuracy is on {held_out_count:,} held-out images. An epoch reads every file, then "
            "trains on the CPU. The cold one fills the cache; warm is the others' median.",
            max_lines=2,
        ),
    ]


def _cache(figures: Figures) -> list[str]:
    cache = figures.cache
    saved = f"{format_size(cache.saved_bytes)} ({cache.saved_bytes / cache.logical_bytes:.0%})"
    return [
        f"Cache: deduplication saved {saved}",
        f"{_INDENT}The two copies have {format_size(cache.logical_bytes)}, "
        f"and are stored in {format_size(cache.stored_bytes)}.",
    ]


def _gpu(figures: Figures) -> list[str]:
    gpu = figures.gpu
    label = " (simulated)" if gpu.simulated else ""
    heading = f"SIMULATED GPU, since {gpu.why_simulated}" if gpu.simulated else gpu.name
    reading = (
        "GPU time in the simulator's own account"
        if gpu.simulated
        else "work done, against a solo run without Alnair"
    )
    rows = [
        _row(share.job, f"{share.granted_percent:g}%", f"{share.received_percent:.1f}%") + label
        for share in figures.shares
    ]
    return [
        textwrap.shorten(f"Sharing: {heading}", COLUMNS, placeholder=" ..."),
        _row("job", "granted", "received"),
        *rows,
        f"{_INDENT}Received is {reading}, over {WINDOW_S} s.",
    ]


def _recording(figures: Figures) -> list[str]:
    recording = figures.recording
    return [
        f"Recording: {recording.sample_count:,} samples of {recording.user}'s training",
        _INDENT + recording.path,
    ]


def _row(name: str, *cells: str) -> str:
    return f"{_INDENT}{name:<16}" + "".join(f"{cell:>12}" for cell in cells)


def _note(words: str, max_lines: int) -> list[str]:
    return textwrap.wrap(
        words, COLUMNS, initial_indent=_INDENT, subsequent_indent=_INDENT, max_lines=max_lines
    )


def _tail(path: str, width: int) -> str:
    path = "".join(character if character.isprintable() else "?" for character in path)
    return path if len(path) <= width else "..." + path[3 - width :]
