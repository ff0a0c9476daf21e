"""Made-up data for the cases: `python made_up.py KIND PATH`. Each kind has something to learn."""

import json
import math
import random
import struct
import sys
import wave
from pathlib import Path

generator = random.Random(0)
SUBJECTS = ["cat", "dog", "owl", "fox", "hen", "ant", "bee", "elk"]
VERBS = ["sees", "finds", "hears", "follows"]
WORDS = [*SUBJECTS, *VERBS, "the", "and", "."]


def sentence() -> str:
    subject, other = generator.sample(SUBJECTS, 2)
    return f"the {subject} {generator.choice(VERBS)} the {other} ."


def text(path: Path) -> None:
    path.write_text("".join(f"{sentence()}\n" for _ in range(2000)))


def instructions(path: Path) -> None:
    rows = ({"instruction": sentence(), "output": sentence()} for _ in range(64))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def sentences(path: Path) -> None:
    rows = ({"text": f"{sentence()} and {sentence()}"} for _ in range(100))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def pixels(label: int, size: int) -> bytes:
    """Noise, with one bright row for the label."""
    return bytes(
        generator.randrange(128) + 127 * (row == 2 * label + 1)
        for row in range(size)
        for _ in range(size)
    )


def images(folder: Path) -> None:
    from PIL import Image

    for label in range(4):
        (folder / str(label)).mkdir(parents=True)
        for number in range(16):
            image = Image.frombytes("L", (32, 32), pixels(3 * label, 32))
            image.convert("RGB").save(folder / str(label) / f"{number}.png")


def mnist(folder: Path) -> None:
    """Files in MNIST's format."""
    folder.mkdir()
    for part, count in (("train", 600), ("t10k", 100)):
        labels = [generator.randrange(10) for _ in range(count)]
        content = b"".join(pixels(label, 28) for label in labels)
        header = struct.pack(">4i", 2051, count, 28, 28)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(header + content)
        header = struct.pack(">2i", 2049, count)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(header + bytes(labels))


def graph(folder: Path) -> None:
    """Files in Cora's format. Papers cite those of their own class."""
    folder.mkdir()
    papers = range(1500)
    with (folder / "cora.content").open("w") as content, (folder / "cora.cites").open("w") as cites:
        for paper in papers:
            words = (int(generator.random() < 0.2 + 0.5 * (n % 3 == paper % 3)) for n in range(24))
            print(paper, *words, f"class{paper % 3}", file=content)
            print(paper, generator.choice(papers[paper % 3 :: 3]), file=cites)


def audio(folder: Path) -> None:
    """A signal, and what a distorting amplifier makes of it. The last 0.5 s follow a silence."""
    folder.mkdir()
    rate = 8000
    clean = [
        0.0 if 2 * rate <= n < 2.5 * rate else 0.4 * math.sin(n / 9) + generator.uniform(-0.1, 0.1)
        for n in range(3 * rate)
    ]
    for name, samples in (("input", clean), ("output", [0.5 * math.tanh(3 * x) for x in clean])):
        with wave.open(str(folder / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(struct.pack(f"<{len(samples)}h", *(int(32767 * x) for x in samples)))


def _save_tokenizer(folder: Path) -> int:
    """Returns the size of its vocabulary, in which the end of a text is 0."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder.mkdir()
    vocabulary = {word: number for number, word in enumerate(["<end>", "<unknown>", *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<end>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return len(vocabulary)


def gpt2(folder: Path) -> None:
    """An untrained GPT-2 for transformers."""
    import transformers

    transformers.set_seed(0)
    size = _save_tokenizer(folder)
    config = transformers.GPT2Config(
        vocab_size=size, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)


def litgpt(folder: Path) -> None:
    """An untrained model for LitGPT."""
    import torch
    from litgpt import GPT, Config

    torch.manual_seed(0)
    size = _save_tokenizer(folder)
    shape = {"name": "tiny", "padded_vocab_size": size, "n_embd": 16, "n_layer": 1, "n_head": 2}
    (folder / "model_config.yaml").write_text(json.dumps(shape))
    torch.save(GPT(Config(**shape)).state_dict(), folder / "lit_model.pth")


if __name__ == "__main__":
    kinds = (text, instructions, sentences, images, mnist, graph, audio, gpt2, litgpt)
    target = Path(sys.argv[2])
    target.parent.mkdir(parents=True, exist_ok=True)
    {kind.__name__: kind for kind in kinds}[sys.argv[1]](target)
