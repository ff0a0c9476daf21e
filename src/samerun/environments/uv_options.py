"""The options of uv's commands, as far as samerun must tell them from other arguments."""

from collections.abc import Iterator, Sequence


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: The flags, and the options with a value, that `uv run` shares with `uv sync`.
SYNC_FLAGS = _names(
    "--all-extras --all-groups --all-packages --dev --no-dev --only-dev --no-default-groups "
    "--no-editable --frozen --locked --no-sources --no-build-isolation --no-build --no-binary "
    "--no-index --offline --pre"
)
SYNC_OPTIONS = _names(
    "--extra --no-extra --group --no-group --only-group --package --project --directory --index "
    "--default-index --index-url -i --extra-index-url --find-links -f --index-strategy "
    "--resolution --prerelease --exclude-newer --no-build-isolation-package --no-binary-package "
    "--no-build-package --config-setting -C"
)
#: The options with a value of `uv run`, `uv sync` and `uv pip install`.
OPTIONS_WITH_VALUE = SYNC_OPTIONS | _names(
    "--python -p --env-file --cache-dir --config-file --color --link-mode --keyring-provider "
    "--upgrade-package -P --reinstall-package --refresh-package --python-platform --fork-strategy "
    "--python-preference --allow-insecure-host --exclude-newer-package --config-settings-package "
    "-r --requirement --requirements -e --editable -c --constraint --constraints --override "
    "--overrides -b --build-constraint --build-constraints --excludes --only-binary --cert "
    "--trusted-host --config-settings --torch-backend --python-version --prerelease-package "
    "--no-sources-package --no-editable-package --upgrade-group"
)
#: `uv pip install` has these, and `uv pip compile` does not. None of them affects versions.
INSTALL_ONLY_OPTIONS = _names(
    "--reinstall --force-reinstall --reinstall-package --compile --compile-bytecode --no-compile "
    "--no-compile-bytecode --exact --inexact --strict --require-hashes --no-verify-hashes "
    "--no-editable --no-editable-package --break-system-packages --disable-pip-version-check"
)


def split_options(command: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """The options of a `sync` or a `pip install`, each with its value, or None for a flag.

    A positional argument is given as a value with an empty name.
    """
    is_pip = command[0] == "pip"
    words = iter(command[2:] if is_pip else command[1:])
    for word in words:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
        elif len(word) > 2 and word[:2] in OPTIONS_WITH_VALUE:  # As in `-e.`
            yield word[:2], word[2:].removeprefix("=")
        elif equals:
            yield name, value
        # `--no-binary` takes a value in `uv pip install`, and none in `uv sync`.
        elif name in OPTIONS_WITH_VALUE or (name == "--no-binary" and is_pip):
            yield name, next(words, None)
        else:
            yield name, None
