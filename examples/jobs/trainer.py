"""Hugging Face's Trainer."""

import tempfile

import language
import planted
from transformers import Trainer, TrainerCallback, TrainingArguments


class Planted(TrainerCallback):
    def on_step_end(self, *_, **__) -> None:
        planted.end_step()


with tempfile.TemporaryDirectory() as directory:
    arguments = TrainingArguments(
        directory,
        per_device_train_batch_size=language.BATCH,
        num_train_epochs=1,
        dataloader_num_workers=planted.workers,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        use_cpu=planted.options.small,
    )
    trainer = Trainer(
        language.llama(),
        arguments,
        data_collator=language.collate,
        train_dataset=language.texts(),
        callbacks=[Planted()],
    )
    planted.start()
    trainer.train()
planted.finish()
