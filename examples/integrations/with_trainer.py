"""A tiny GPT-2 under the Hugging Face Trainer. It knows nothing of samerun."""

import torch
import transformers

transformers.set_seed(0)
config = transformers.GPT2Config(
    vocab_size=32, n_positions=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
counting = [(torch.arange(16) + start) % 32 for start in range(32)]
data = [{"input_ids": tokens, "labels": tokens} for tokens in counting]
arguments = transformers.TrainingArguments(
    "out",
    learning_rate=0.01,
    max_steps=8,
    logging_steps=2,
    eval_strategy="steps",
    eval_steps=4,
    use_cpu=True,
    report_to="tensorboard",
)
trainer = transformers.Trainer(
    transformers.GPT2LMHeadModel(config), arguments, train_dataset=data, eval_dataset=data[:8]
)
trainer.train()
