# Sourced by the other scripts, from the repository's root.
#
# environment FOLDER PIP_ARGUMENT...
#   Makes a virtual environment with those requirements and puts it first on PATH. It is brought
#   up to date only when pyproject.toml or the arguments have changed. $PYTHON picks the interpreter.
environment() {
    local folder=$PWD/$1 python=${PYTHON:-python3} stamp
    shift
    stamp=$({ cat pyproject.toml; echo "$folder $*"; } | cksum)
    if [ "$(cat "$folder/stamp" 2>/dev/null)" != "$stamp" ]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10) and "samerun needs Python 3.10 or newer; set PYTHON")'
        echo "Setting up ${folder##*/} ..." >&2
        "$python" -m venv "$folder"
        # Dependency groups need pip 25.1.
        "$folder/bin/python" -m pip install --quiet --quiet --upgrade "pip>=25.1"
        "$folder/bin/python" -m pip install --quiet --quiet "$@"
        echo "$stamp" >"$folder/stamp"
    fi
    export PATH=$folder/bin:$PATH
}
