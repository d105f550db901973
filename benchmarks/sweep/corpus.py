"""A corpus is HALF/FAMILY/NAME.onnx, with the inputs in NAME.npz and the outcomes in outcomes-BACKEND.jsonl."""

import hashlib
import json
from pathlib import Path

import numpy as np

PASSING = ("right", "module-only")  # the second is right too, but a Session refuses it


def half_of(name: str, seed: int) -> str:
    return ("tune", "held-out")[hashlib.sha256(f"{seed} {name}".encode()).digest()[0] % 2]


def save(path: Path, model: bytes, feeds: dict[str, np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path.with_suffix(".npz"), **feeds)
    path.with_suffix(".onnx").write_bytes(model)


def feeds_of(graph: Path) -> dict[str, np.ndarray]:
    with np.load(graph.with_suffix(".npz")) as stored:
        return dict(stored)


def outcomes_path(family: Path, backend: str) -> Path:
    return family / f"outcomes-{backend}.jsonl"


def outcomes(family: Path, backend: str) -> dict[str, dict]:
    """By the graph's name."""
    path = outcomes_path(family, backend)
    return {row["id"]: row for row in map(json.loads, path.read_text().splitlines() if path.exists() else ())}
