"""Installs all the hooks of this folder."""

from ....model.sandbox import SandboxSpec
from ...session.session import Session
from ..dispatcher import Dispatcher
from . import (
    compiled_code,
    datasets_cache,
    file_guard,
    first_draws,
    given_seeds,
    listings,
    network_guard,
    offline,
    path_queries,
    unread_files,
)


def install(sandbox: SandboxSpec, session: Session, dispatcher: Dispatcher) -> None:
    file_guard.FileGuard(sandbox, session, dispatcher).install()
    compiled_code.install(session, dispatcher)
    path_queries.install(dispatcher)
    listings.install(sandbox)
    unread_files.install(sandbox, dispatcher)
    given_seeds.install(sandbox, dispatcher)
    first_draws.install(sandbox, session, dispatcher)
    offline.install(sandbox, dispatcher)
    datasets_cache.install(sandbox, dispatcher)
    if sandbox.is_offline:
        network_guard.NetworkGuard(sandbox, session, dispatcher).install()
