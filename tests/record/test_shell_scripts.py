import pytest

from samerun.record.shell_scripts import inline_script, reads_of


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("python train.py --lr $(cat lr.txt) `cat /x/n`", ["/p/lr.txt", "/x/n"]),
        ('D=~/conf\nsource "$D/a.sh"; . ${NONE:-b}.sh', ["/home/conf/a.sh", "/p/b.sh"]),
        ('cd "$(dirname "$0")"/..\nread LR < lr; X=$(<x)', ["/p/lr", "/p/x"]),
        ('H="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\nbash $H/next.sh a', ["/p/s/next.sh"]),
        ("export $(grep -v x .env | xargs)", ["/p/x", "/p/.env"]),
        ('cat "$(find . -name x)"; head -1 "$UNSET"', [None]),
        ("# cat a\ncat <<END\nEND\ncat $1; source $V/bin/activate; echo 1 >t; cat t", []),
    ],
)
def test_the_files_that_a_script_reads(script, paths):
    variables = {"HOME": "/home", "0": "/p/s/go.sh", "BASH_SOURCE": "/p/s/go.sh"}
    assert [read.path for read in reads_of(script, "/p", variables)] == paths


def test_the_script_in_a_command():
    assert inline_script(("/bin/bash", "-eo", "pipefail", "-c", "ls")) == "ls"
    assert inline_script(("python", "-c", "pass")) is None
