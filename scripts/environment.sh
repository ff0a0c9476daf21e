# Sourced by the other scripts, from the repository's root.
#
# environment FOLDER PIP_ARGUMENT...
#   Makes a virtual environment with those requirements and puts it first on PATH. It is brought
#   up to date only when pyproject.toml, the C sources or the arguments have changed.
#   $PYTHON picks the interpreter.
environment() {
    local folder=$PWD/$1 python=${PYTHON:-python3} stamp
    shift
    stamp=$({ cat pyproject.toml src/samerun/{record/native,snapshot,store}/*.[ch]; echo "$folder $*"; } | cksum)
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

# test_environment
#   The tests import a small part of their libraries, so Python compiles those as it comes to them.
#   A short script with torch spends a quarter of its time on looking for garbage, so here it looks
#   less often, and not at all as it exits.
test_environment() {
    environment .venv --no-compile --editable . --group test
    echo "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze)" \
        >"$(echo .venv/lib/python*/site-packages)/fewer-collections.pth"
    unset PYTHONDONTWRITEBYTECODE
    add_apart .venv deepspeed 0.20.4
    add_apart .venv catboost 1.2.10
}

# add_apart ENVIRONMENT PACKAGE VERSION
#   Installs it alone, in a folder of its name, so that it slows no other test. accelerate would
#   import DeepSpeed, and several libraries would import the matplotlib that CatBoost asks for.
add_apart() {
    [ -d "$1/$2/$2-$3.dist-info" ] ||
        DS_ACCELERATOR=cpu "$1/bin/python" -m pip install --quiet --quiet --no-compile --no-deps \
            --upgrade --target "$1/$2" "$2==$3"
}

# other_pythons VERSION...
#   Tests take other Pythons from pyenv or the PATH. This adds conda-forge's where neither has one.
other_pythons() {
    local version folder
    for version; do
        folder=$PWD/.venv-pythons/$version
        compgen -G "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version.*" >/dev/null && continue
        "python$version" -c "" 2>/dev/null && continue
        [ -d "$folder" ] ||
            micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "python=$version"
        export PATH=$PATH:$folder/bin
    done
}

# newer_slurm
#   Unpacks the Slurm 24.11 of Debian 13 into .venv-slurm, with the C library that it needs.
#   Nothing is installed: the tests run both this Slurm and the machine's own, which may be older.
newer_slurm() (
    set -e
    local folder=$PWD/.venv-slurm mirror libraries loader program
    [ -e "$folder/bin/slurmd" ] && return
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
    mkdir -p "$folder"/{apt/lists/partial,apt/none,bin} && cd "$folder/apt"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >list
    local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/list" -o Dir::Etc::SourceParts="$PWD/none")
    apt+=(-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download libc6 slurm{ctld,d,-client,-wlm-basic-plugins}
    for package in *.deb; do dpkg-deb --extract "$package" "$folder"; done
    cd "$folder" && rm -r apt
    libraries=$(echo "$folder"/usr/lib/*-linux-gnu)
    ln -sfn "$libraries/slurm-wlm" plugins
    loader=$(printf '%q ' "$libraries"/ld-linux-* --library-path "$libraries:$folder/plugins")
    for program in usr/bin/s* usr/sbin/slurm{ctld,stepd,d}-wlm; do
        printf '#!/bin/bash\nexec %s--argv0 "$0" %q "$@"\n' "$loader" "$folder/$program" |
            install /dev/stdin "bin/$(basename "$program" -wlm)"
    done
)
