import pytest

from samerun.record.files.shell_scripts import find_reads, inline_script


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("python train.py --lr $(cat lr.txt) `cat /x/n`", ["/p/lr.txt", "/x/n"]),
        ('D=~/conf\nsource "$D/a.sh"; . ${NONE:-b}.sh', ["/home/conf/a.sh", "/p/b.sh"]),
        ('cd "$(dirname "$0")"/..\nread LR < lr; X=$(<x)', ["/p/lr", "/p/x"]),
        ('H="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\nbash $H/next.sh a', ["/p/s/next.sh"]),
        ("A=1 bash x.sh; ./y.sh", ["/p/x.sh", "/p/y.sh"]),
        ("export $(grep -v x .env | xargs)", ["/p/x", "/p/.env"]),
        ('cat "$(find . -name x)"; head -1 "$UNSET"', [None, None]),
        ('load() { source "$1"; }; load x; for f in a b; do head -n $N $f; done', [None, None]),
        (
            "cat $1 c/$1.txt; awk '{print $1}' t; grep $X d/*",
            ["/p/a", "/p/c/a.txt", "/p/t", "/p/d/*"],
        ),
        ('# cat a\ncat <<END\nEND\ncat "$@"; source $V/bin/activate; echo 1 >t; cat t', []),
    ],
)
def test_the_files_that_a_script_reads(script, paths):
    variables = {"HOME": "/home", "0": "/p/s/go.sh", "BASH_SOURCE": "/p/s/go.sh", "1": "a"}
    assert [r.path for r in find_reads(script, "/p", variables) if r.use != "named"] == paths


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("cp -r /d/a here; tar xf $X; N=$(ls /d | wc -l)", ["/d/a", "/p/xf", None, "/d"]),
        ('if [ -f /d/a ] && [ "$X" = 1 ]; then ./tool /d/b $Y; fi', ["/d/a", "/d/b"]),
        ("for f in /d/*; do python a.py d/*.txt $((2 * 3)); done", ["/d/*", "/p/d/*.txt", "/p/3"]),
        ('set -e; mkdir -p out; echo "*" /d; python train.py /d "$@"; ls out', []),
    ],
)
def test_the_paths_that_a_script_gives_to_other_programs(script, paths):
    found = find_reads(script, "/p", {})
    assert [read.path for read in found if read.use in ("named", "tested")] == paths


def test_the_script_in_a_command():
    assert inline_script(("/bin/bash", "-eo", "pipefail", "-c", "ls")) == "ls"
    assert inline_script(("python", "-c", "pass")) is None
