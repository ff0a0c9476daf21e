"""The variables and host names that let a Trial work without a network."""

import os
from collections.abc import Mapping

from ....model.sandbox import FileSystemView
from ....probes.system_files import read_text

_HOSTS = "/etc/hosts"
#: With these, the hub's libraries use their cache at once, and do not ask for a newer version.
_OFFLINE = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_EVALUATE_OFFLINE", "TRANSFORMERS_OFFLINE")
_INTERFACES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME")
#: Open MPI 4 passes over a loopback that has the host's addresses, and then finds no interface.
#: A script need not use MPI for that: Lightning starts it wherever mpi4py is installed.
_OPEN_MPI = {"OMPI_MCA_oob_tcp_if_include": "lo"}


def offline_view(
    view: FileSystemView, variables: Mapping[str, str], folder: str, nodes: int
) -> FileSystemView:
    """The view, with the variables and the host names of a Trial that is to reach no server.

    On one node it has only a loopback. Several nodes need their own interfaces to meet.
    """
    own = dict.fromkeys(_OFFLINE, "1")
    if view.has_namespaces and nodes == 1:
        own.update((name, "lo") for name in _INTERFACES if name in variables)
        if "OMPI_MCA_oob_tcp_if_exclude" not in variables:  # That has the same effect, and clashes.
            own.update(_OPEN_MPI)
        known, name = read_text(_HOSTS, 2**24), os.uname().nodename
        if known and name not in known.split():  # Only a name server knows it.
            with open(f"{folder}/hosts", "w", encoding="utf-8") as file:
                file.write(f"{known}\n127.0.0.1 {name}\n")
            view = view._replace(binds={**view.binds, _HOSTS: file.name})
    return view._replace(variables={**view.variables, **own})
