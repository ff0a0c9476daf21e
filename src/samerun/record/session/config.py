"""What one process puts into its run's config, and which of its sources gives way to which."""

from collections.abc import Callable, Container
from typing import Any

from ...model.events import Config
from ..core.event_writer import EventWriter
from ..logs.config import ConfigReader
from ..logs.script_settings import script_settings


class SessionConfig:
    """`own_code` gives the script or the cells. It gives None in a worker, which has neither."""

    def __init__(
        self,
        writer: EventWriter,
        own_code: Callable[[], list[str] | None],
        enclosing: "SessionConfig | None" = None,
    ) -> None:
        self._writer, self._own_code = writer, own_code
        #: Gives the settings for a run that ends with no config, if today's are not the ones.
        self.settings_as_used: Callable[[], dict[str, Any] | None] = lambda: None
        #: Its keys so far. None until a parser, or the script itself, has given one.
        self._keys: set[str] | None = set(enclosing._keys or ()) if enclosing else None
        #: Whether a parser or the script has given a config, or this is the run of a sweep's job.
        self._has_own = enclosing is not None
        self._of_trackers: dict[str, Any] = {}
        self._runs_of_trackers: set[object] = set()

    def note(self, config: object, *, given: bool) -> None:
        """Add what a parser returned, or what was `given` to `samerun.start`."""
        self._has_own = True
        self._keys = {*(self._keys or ()), *self._write(config, given=given)}

    def note_more(self, config: object) -> None:
        """Add a library's parameters. They give way to the script's own keys."""
        self.note_script_settings()
        self._keys = {*(self._keys or ()), *self._write(config, without=self._keys or ())}

    def note_trackers(self, config: object, once_for: object = None) -> None:
        """Add what a tracker was given. A key's first value counts, unless another source has one.

        Beside a parser's values it would add only what the script derived, such as a run's name.
        """
        if self._has_own or once_for in self._runs_of_trackers:
            return
        if once_for is not None:
            self._runs_of_trackers.add(once_for)
        values = self._read(config, is_a_trackers=True)
        new = {key: one for key, one in values.items() if key not in self._of_trackers}
        self._of_trackers |= new
        # Or it waits for the constants, so that a run that is stopped has both or neither.
        if self._keys is not None:
            self._write(new, without=self._keys)

    def note_script_settings(self, *, is_ending: bool = False) -> None:
        """If no parser has given a config by the time that it trains, its constants stand in."""
        if self._keys is not None:
            return
        with self._writer.gap_on_error("config", "the script's settings", loud=False):
            if (code := self._own_code()) is not None:
                self._keys = set()
                kept = self.settings_as_used() if is_ending else None
                settings = script_settings(code) if kept is None else kept
                self._write(self._of_trackers)
                self._keys = self._write(settings)

    def _write(
        self, config: object, *, given: bool = False, without: Container[str] = ()
    ) -> set[str]:
        """Returns the keys that it wrote."""
        values = {key: one for key, one in self._read(config).items() if key not in without}
        if values or given:
            self._writer.add(Config(values, given))
        return set(values)

    def _read(self, config: object, *, is_a_trackers: bool = False) -> dict[str, Any]:
        values, reader = {}, ConfigReader(self._writer.redactor, is_a_trackers=is_a_trackers)
        with self._writer.gap_on_error("config", "the config", loud=not is_a_trackers):
            values = reader.read(config)
        if reader.was_cut:
            why = "parts that are too large or too deep read <cut>"
            self._writer.add_gap("config", "the config", why)
        return values
