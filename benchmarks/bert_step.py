"""One optimiser step of BERT-base's pre-training, and of its fine-tuning, on random sentences."""

from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.harness import compare
from benchmarks.model_steps import random_chunks, set_device, stock_step, timed, where
from benchmarks.plain_bert import PlainBert, PlainClassifier
from clinrepro.layers import bert
from clinrepro.models import clinicalbert
from clinrepro.tasks.language import LanguageTask
from clinrepro.tasks.sentence_pairs import SentencePairs
from clinrepro.tasks.stay_neural import ChunkTask, Spelling
from clinrepro.text.documents import offsets_of
from clinrepro.text.passages import Passages
from clinrepro.training.loop import Trainer

CONFIG = transformers.BertConfig()  # BERT-base
SPECIAL = {"cls": 101, "sep": 102, "mask": 103, "unk": 100, "words": CONFIG.vocab_size}


def random_text(random, lengths, per_document):
    ids = random.integers(1000, CONFIG.vocab_size, lengths.sum(), dtype=np.int32)
    return Passages(ids, offsets_of(lengths), np.arange(0, len(lengths) + 1, per_document))


def set_up(device_name, steps, kind, batch_size, tokens):
    """Notes have 100 sentences of median 20 subwords."""
    device, random = set_device(device_name), np.random.default_rng(0)
    examples, sizes = steps * batch_size, {"batch_size": batch_size, "max_tokens": tokens}
    if kind == "masked":
        options = clinicalbert.Options().phase(0).model_copy(update=sizes)
        text = random_text(random, (20 * random.lognormal(0, 0.7, 100 * examples)).astype(int) + 1, 100)
        pairs = SentencePairs(text, np.arange(examples), tokens, SPECIAL)
        return options, LanguageTask(pairs, pairs, options, device), examples
    options = clinicalbert.Options(**sizes)
    data = random_chunks(random, examples, 490, CONFIG.vocab_size)
    return options, ChunkTask(data, Spelling(tokens - 2, 100), options, device), examples


def ours(*arguments):
    options, task, examples = set_up(*arguments)
    model = clinicalbert.Pretraining(CONFIG.to_dict())
    bert.initialise(model, 0.02)
    if isinstance(task, ChunkTask):
        model = clinicalbert.ClinicalBert(options, model.body, SPECIAL)
    step = Trainer(model.to(task.device), task, options, task.precision).step
    return timed(step, examples, len(task), options, task.device)


def plain(is_recipe, *arguments):
    options, task, examples = set_up(*arguments)
    config = transformers.BertConfig(attn_implementation="eager" if is_recipe else "sdpa")
    model = PlainClassifier(config, SPECIAL) if isinstance(task, ChunkTask) else PlainBert(config, is_recipe)
    model.to(task.device).train()

    def loss_of(rows):
        return model(task.batch(rows), options.max_tokens if is_recipe else None)

    precision, fused = (torch.float32, None) if is_recipe else (task.precision, True)
    step = stock_step(
        model.parameters(), loss_of, task.device, precision, 1, lr=options.learning_rate, fused=fused
    )
    return timed(step, examples, len(task), options, task.device)


def run(device, with_recipe):
    contenders = {
        "clinrepro": ours,
        "stock: transformers with SDPA, padded to the longest": partial(plain, False),
    }
    if with_recipe:
        contenders["recipe: float32, eager, fixed length, every position's logits"] = partial(plain, True)
    on_gpu = device == "cuda"
    cases = [("masked", 64, 128), ("masked", 8, 512), ("fine-tuning", 14, 512)]
    for case in cases if on_gpu else [("masked", 16, 128), ("masked", 4, 512), ("fine-tuning", 4, 512)]:
        compare(
            "BERT-base {} step: {} × {}, ".format(*case) + where(device),
            contenders,
            device,
            20 if on_gpu else 1,
            *case,
        )
