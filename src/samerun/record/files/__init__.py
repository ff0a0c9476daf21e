"""Sorts the files that a process touches into sources, packages, inputs and outputs."""
