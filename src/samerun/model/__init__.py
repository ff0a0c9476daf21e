"""Setup, Result and Change as immutable records, and their one JSON codec. No I/O.

The records are named tuples, since importing `dataclasses` and defining these classes with it
would add a third to what recording costs a process. Their dictionaries are never changed.
"""
