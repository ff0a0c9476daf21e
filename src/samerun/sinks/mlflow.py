import re
from collections.abc import Sequence
from typing import Any

from .base import PREFIX, Provenance, Row

_MAX_KEY_LENGTH = 250


class MlflowSink:
    """The provenance goes to tags and to three artifacts. Each call waits for the store."""

    name = "MLflow"

    def __init__(self, mlflow: Any, client: Any, run_id: str) -> None:
        self._entities, self._client, self._run_id = mlflow.entities, client, run_id

    def describe(self, provenance: Provenance) -> None:
        tags = [self._entities.RunTag(PREFIX + name, tag) for name, tag in provenance.tags.items()]
        self._client.log_batch(self._run_id, tags=tags, synchronous=True)
        for name, text in (
            ("config.md", provenance.config),
            ("sources.md", provenance.sources),
            ("requirements.txt", "\n".join(provenance.packages)),
        ):
            self._client.log_text(self._run_id, text + "\n", PREFIX + name)

    def write(self, rows: Sequence[Row]) -> None:
        metrics = [
            self._entities.Metric(key_of(name), value, int(row.time_s * 1000), int(row.step))
            for row in rows
            for name, value in row.values.items()
        ]
        self._client.log_batch(self._run_id, metrics, synchronous=True)

    def flush(self) -> None:
        """Nothing is held back."""


def key_of(name: str) -> str:
    """MLflow takes only a name that is fit to be a relative path."""
    parts = re.sub(r"[^\w. :/-]", "_", name).split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)[:_MAX_KEY_LENGTH].rstrip("/")
