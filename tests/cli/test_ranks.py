from support.many_ranks import multiply


def test_a_thousand_ranks_that_agree_share_a_line(project):
    project.write({"train.py": ""})
    project.run("sh", "-c", "for r in 0 1; do RANK=$r WORLD_SIZE=2 ODD=no python train.py; done")
    multiply(project.show()["folder"], 1024)
    for number in (5, 6, 7, 900):
        (journal,) = project.files(f"process-{10**7 + number}-copy/journal.jsonl")
        journal.write_text(journal.read_text().replace('"ODD":"no"', '"ODD":"[red]yes"'))
    (journal,) = project.files(f"process-{10**7 + 1001}-copy/journal.jsonl")
    journal.write_text("")
    lines = project.samerun("ranks").stdout.splitlines()
    assert lines[0].endswith(": 1,023 ranks on 128 nodes, finished")
    assert lines[1].startswith("  node0 and 127 more  ranks 0-1000, 1002-1023")
    assert "  missing   rank 1001 left no record" in lines
    assert (
        "  variable  ODD: no on ranks 0-4, 8-899, 901-1000, 1002-1023; [red]yes on ranks 5-7, 900"
        in lines
    )
    assert len(lines) < 20
