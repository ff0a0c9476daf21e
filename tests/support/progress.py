"""A `Progress` that keeps what it is told."""

import threading

from samerun.model.progress import Progress


class Updates(Progress):
    def __init__(self, awaited=None):
        self.all, self.awaited, self.has_come = [], awaited, threading.Event()

    def update(self, *update):
        self.all.append(update)
        if update == self.awaited:
            self.has_come.set()
