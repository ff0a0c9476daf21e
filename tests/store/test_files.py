from samerun.store.files import read_blocks


def test_reading_ends_though_the_file_goes_on_growing(tmp_path):
    path, blocks = tmp_path / "log", []
    path.write_bytes(b"one\ntwo\nthr")
    with path.open("ab", buffering=0) as writer:
        for block in read_blocks(str(path), size_bytes=4):
            blocks.append(block)
            writer.write(b"ee\n")
    assert blocks == [b"one\n", b"two\n", b"three\n"]
