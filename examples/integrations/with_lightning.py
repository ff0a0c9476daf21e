"""A linear regression under Lightning. It knows nothing of samerun."""

import lightning
import torch


class Regression(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 1)

    def loss(self, inputs):
        return torch.nn.functional.mse_loss(self.layer(inputs), inputs.sum(1, keepdim=True))

    def training_step(self, batch):
        loss = self.loss(batch)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


lightning.seed_everything(0)
train, val = (torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=8) for _ in range(2))
trainer = lightning.Trainer(max_epochs=2, log_every_n_steps=2, accelerator="cpu")
trainer.fit(Regression(lr=0.1), train, val)
