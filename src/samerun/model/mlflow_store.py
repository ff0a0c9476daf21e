"""Where MLflow keeps the runs of a Trial."""

import re


def own_store(folder: str) -> str:
    """An MLflow store in a Trial's folder."""
    return f"file://{folder}/mlflow"


def is_own_store(address: str, folder: str) -> bool:
    """A relative path, which lies in the copy, or one within the Trial's folder."""
    path = re.sub(r"^(sqlite:///|file:(//)?)", "", address)
    return folder in path or not (re.match(r"/|[\w+]+:|databricks", path))
