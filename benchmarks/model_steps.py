"""One optimiser step of each neural model of text at its paper's size, on random tokens."""

import importlib
import time
from contextlib import redirect_stdout

import numpy as np
import torch

from benchmarks.harness import measure
from benchmarks.stock_layers import stock_layers
from clinrepro.config.entries import resolve_model
from clinrepro.config.schema import Config
from clinrepro.stays.examples import Stays
from clinrepro.tasks.coding_data import CodingData, Lexicon, Notes
from clinrepro.tasks.coding_neural import CodingTask
from clinrepro.tasks.stay_data import StayData
from clinrepro.tasks.stay_neural import ChunkTask, Spelling
from clinrepro.text.documents import Documents, offsets_of
from clinrepro.text.passages import Passages
from clinrepro.training.hardware import autocast, choose_device
from clinrepro.training.loop import Trainer

WORDS = 120_000
MODELS = (
    "caml",
    "dr_caml",
    "cnn",
    "leam",
    "c_lstm_att",
    "bigru",
    "multirescnn",
    "laat",
    "joint_laat",
    "plm_icd",
)


def note_lengths(options, steps, median):
    lengths = median * np.random.default_rng(0).lognormal(0, 0.5, steps * options.batch_size)
    return np.clip(lengths, 20, options.max_tokens).astype(int)


def random_data(options, lengths, codes=50, words=WORDS):
    """A code's texts have six tokens on average."""
    random = np.random.default_rng(0)

    def texts(lengths):
        ids = random.integers(2, words, sum(lengths), dtype=np.int32)
        return Documents(ids, np.arange(len(ids)) % 12 == 0, offsets_of(np.array(lengths)))

    tokens = texts(lengths)
    notes = Notes(tokens, random.random((len(tokens), codes)) < min(0.1, 16 / codes))
    vectors = random.standard_normal((WORDS, getattr(options, "embedding_size", 0)), np.float32)
    spelled, titles = [f"w{word}" for word in range(WORDS)], [f"made up title{code}" for code in range(codes)]
    synonyms = texts(
        np.clip(5.5 * random.lognormal(0, 0.55, codes * options.texts_per_code), 1, 30).astype(int)
    )
    names = [f"{code // 8}.{code % 8}" for code in range(codes)]
    return CodingData(
        Lexicon(spelled, names, titles, synonyms, [100] * codes, 1000, vectors), notes, notes, tokens
    )


def paper_options(name, codes, **changes):
    entry = resolve_model(name, Config(scale="paper"), *["all_codes"] * (codes > 50))
    module = importlib.import_module(f"clinrepro.models.{entry.module}")
    return module, module.Options(**entry.options.model_dump() | changes)


def timed(step, examples, check, options, device, warms_up=True):
    """The mean over the batches. A GPU first meets every shape once. A CPU warms up on one batch, and its
    time is the process's own, to which other work on the machine adds little."""
    batches = np.arange(examples).reshape(-1, options.batch_size)
    on_gpu = device.type == "cuda"
    for rows in batches if on_gpu else batches[:warms_up]:
        step(rows)
    torch.get_device_module(device).synchronize()
    clock = time.perf_counter if on_gpu else time.process_time
    started = clock()
    for rows in batches:
        step(rows)
    torch.get_device_module(device).synchronize()
    seconds = (clock() - started) / len(batches)
    return seconds, check, *([torch.cuda.max_memory_reserved() >> 20] if on_gpu else [])


def set_device(name):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with redirect_stdout(None):
        return choose_device("required" if name == "cuda" else "never")


def where(device):
    return torch.cuda.get_device_name() if device == "cuda" else "one CPU thread"


def stock_step(parameters, loss_of, device, precision, clip_norm=None, **adam):
    """The step that a careful person writes. Nobody asks it for repeatable kernels."""
    torch.use_deterministic_algorithms(False)
    parameters = [each for each in parameters if each.requires_grad]
    optimiser = torch.optim.AdamW(parameters, **{"fused": True} | adam)

    def step(rows):
        with autocast(device, precision):
            loss = loss_of(rows)
        loss.backward()
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters, clip_norm)
        optimiser.step()
        optimiser.zero_grad()

    return step


def with_layers(is_stock, model, task, options, check, warms_up=True):
    """Time a model's step as it is, or with stock layers and a stock loop."""
    if not is_stock:
        step = Trainer(model.to(task.device), task, options, task.precision).step
        return timed(step, len(task), check, options, task.device, warms_up)
    with stock_layers(model.to(task.device)):
        step = stock_step(
            model.parameters(),
            lambda rows: model.objective(task.batch(rows)),
            task.device,
            task.precision,
            options.clip_norm,
        )
        return timed(step, len(task), check, options, task.device, warms_up)


def bert_base():
    import transformers

    from clinrepro.encoders.loading import Blueprint

    config = transformers.BertConfig()
    entries = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(config.vocab_size - 5))]
    return Blueprint(config, transformers.BertTokenizer({entry: row for row, entry in enumerate(entries)}))


def coding_step(is_stock, name, codes, device_name, steps, median):
    device, is_large = set_device(device_name), name == "plm_icd"
    module, options = paper_options(
        name, codes, **{"batch_size": 2} if is_large and device_name == "cpu" else {}
    )
    data = random_data(options, note_lengths(options, steps, median), codes, 30_000 if is_large else WORDS)
    model = module.build(options, data, bert_base()) if is_large else module.build(options, data.lexicon)
    task, warms_up = CodingTask(data, options, device), codes == 50 and not is_large
    return with_layers(is_stock, model, task, options, len(data.train.tokens.ids), warms_up)


def random_chunks(random, examples, mean, words):
    """A stay's chunks are full, but for its last."""
    shares = np.where(random.random(examples) < 0.2, random.random(examples), 1)
    lengths, rows = (random.normal(mean, mean / 10, examples) * shares).astype(int) + 1, np.arange(examples)
    ids = random.integers(1000, words, lengths.sum(), dtype=np.int32)
    stays = Stays(rows, rows % 2 == 0, rows, rows, rows >= 0)
    return StayData(Passages(ids, offsets_of(lengths), np.arange(examples + 1)), stays, stays, {})


def bilstm_step(is_stock, device_name, steps):
    device, random, (module, options) = (
        set_device(device_name),
        np.random.default_rng(0),
        paper_options("bilstm", 0),
    )
    data = random_chunks(random, steps * options.batch_size, 318, WORDS)
    task = ChunkTask(data, Spelling(options.max_tokens, 1), options, device)
    model = module.build(options, random.standard_normal((WORDS, 100), np.float32))
    return with_layers(is_stock, model, task, options, len(data.text.ids))


def beside_stock(title, cases):
    """A row for each case, which is a contender and its arguments after `is_stock`."""
    print(f"\n{title}\n\n| | ms | MB | stock layers, ms | MB | clinrepro is faster by |\n{'| --- ' * 6}|")
    for name, (contender, *arguments) in cases.items():
        results = [measure(contender, is_stock, *arguments) for is_stock in (False, True)]
        cells = " | ".join(f"{seconds * 1000:,.1f} | {memory:,}" for seconds, _, memory in results)
        print(f"| {name} | {cells} | {results[1][0] / results[0][0]:.1f}× |", flush=True)


def run(device):
    steps = 5 if device == "cuda" else 1
    cases = {
        f"`{name}`, {codes:,} codes": (coding_step, name, codes, device, steps, 1400)
        for name in MODELS
        for codes in (50, 8921)
    }
    cases["`bilstm`"] = bilstm_step, device, steps
    beside_stock(
        f"A step at each model's own batch size: notes of median 1,400 tokens, {where(device)}", cases
    )
