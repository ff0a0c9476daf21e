"""A small language model whose loop logs through samerun, and on to TensorBoard."""

import torch
from torch.utils.tensorboard import SummaryWriter

import samerun

VOCABULARY, SEQ_LEN, BATCH = 64, 32, 16
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 64), torch.nn.Linear(64, VOCABULARY))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)


def next_token_loss():
    tokens = torch.randint(VOCABULARY, (BATCH * SEQ_LEN,))
    return torch.nn.functional.cross_entropy(model(tokens), (tokens + 1) % VOCABULARY)


with samerun.start("tiny", {"lr": 0.003}, sinks=[SummaryWriter("runs/tiny")]) as run:
    params = sum(parameter.numel() for parameter in model.parameters())
    steps = samerun.StepLogger(run, params=params, seq_len=SEQ_LEN, average_every=50)
    for step in range(1, 101):
        loss = next_token_loss()
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % 10 == 0:
            steps.train(step, loss=loss, samples=BATCH, lr=0.003, grad_norm=norm)
        if step % 50 == 0:
            with torch.no_grad():
                steps.eval(step, loss=next_token_loss())
