"""Models of nested visits: their equations, one contract for all, whole runs, and what links add.

A patient is written as a list of visits, and a visit as {diagnosis: treatments}, with -1 for no diagnosis.
"""

import importlib
import math
from itertools import pairwise, permutations

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch import nn
from torch.testing import assert_close

from benchmarks.mime_step import CODES as PAPER_CODES
from benchmarks.plain_mime import padded_objective
from benchmarks.stock_layers import stock_layers
from clinrepro.checkpoints import Checkpoint
from clinrepro.config.entries import built_in, resolve_model
from clinrepro.config.schema import Config
from clinrepro.jobs import Job, read_json, write_json
from clinrepro.layers.set_losses import Sets, sigmoid_bce, softmax_bce
from clinrepro.layers.short_gru import Sequences, gru_states
from clinrepro.models import med2vec
from clinrepro.nested.visits import Nested
from clinrepro.steps.train import train
from clinrepro.tasks import nested_task
from clinrepro.tasks.nested_batch import Batch
from clinrepro.tasks.nested_data import Codes, NestedData, Patients, shuffle_links
from clinrepro.tasks.nested_model import HEADS, choose_width, count_parameters
from clinrepro.tasks.nested_task import NestedTask
from clinrepro.training.loop import Trainer
from test_checkpoints import fit_in_many_attempts, fit_once

CPU = torch.device("cpu")
ENTRIES = [name for name in built_in("models") if "sequential" in resolve_model(name, Config()).options.tasks]
ENTRIES.remove("all_nested")
ANCESTORS = [["root", "a"], ["root", "a"], ["root", "a", "other"], ["root", "b", "other"], ["root"], []]
CODES = Codes(list("ABCDEF"), list("stuvwxyz"), ANCESTORS)
SMALL = {"units": 6, "visit_width": 5, "l2": 0.01}


def nested(patients):
    """In the order written."""
    visits = [visit for patient in patients for visit in patient]
    treatments = [own for visit in visits for own in visit.values()]
    lists = (
        map(len, patients),
        map(len, visits),
        (diagnosis for visit in visits for diagnosis in visit),
        map(len, treatments),
        (treatment for own in treatments for treatment in own),
    )
    return Nested(*(np.fromiter(each, np.int32) for each in lists))


def cases_of(patients):
    return np.array([any(0 in visit for visit in patient) for patient in patients])


def batch_of(patients, device=CPU, codes=CODES):
    return Batch(nested(patients), cases_of(patients), codes, device)


def random_patients(count, seed=0):
    """With empty visits, unlinked treatments, treatments for two diagnoses, and objects that recur."""
    random = np.random.default_rng(seed)

    def some(choices, fewest, most):
        return random.permutation(choices)[: random.integers(fewest, most + 1)].tolist()

    def visit():
        return {diagnosis: some(8, diagnosis < 0, 3) for diagnosis in some(np.arange(-1, 6), 0, 3)}

    return [[visit() for _ in range(random.integers(1, 6))] for _ in range(count)]


def entry(name, **settings):
    found = resolve_model(name, Config(scale="paper", models={name: settings}))
    return importlib.import_module(f"clinrepro.models.{found.module}"), found.options


def model_of(name, head, codes=CODES, **settings):
    """With the head `pretraining`, what comes before the others."""
    module, options = entry(name, **SMALL | settings)
    width = choose_width(module.build, options, codes)
    if head == "pretraining":
        return module.build_pretraining(options, codes, width)
    return HEADS[head](module.build(options, codes, width), options, codes)


def exact_model(name, head, device=CPU, **settings):
    """In double precision, with weights large enough for every term to matter."""
    torch.manual_seed(0)
    model = model_of(name, head, **settings)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    return model.double().to(device)


def trainer_of(name, head, patients, device=CPU, **settings):
    torch.manual_seed(0)
    model, options = model_of(name, head, **settings).to(device), entry(name, **SMALL | settings)[1]
    split = Patients(nested(patients), cases_of(patients))
    task = NestedTask(NestedData(CODES, split, split, split.visits), options, device)
    return Trainer(model, task, options, task.precision)


def assert_same_with_gradients(parameters, ours, plain):
    assert_close(ours, plain)
    parameters = list(parameters)
    assert_close(*(torch.autograd.grad(each, parameters) for each in (ours, plain)))


# The papers' equations, a visit at a time.


def multi_hot(codes, size, like):
    return like.new_tensor([float(code in codes) for code in range(size)])


def flat(visit):
    return {each for each in visit if each >= 0} | {6 + each for own in visit.values() for each in own}


def plain_object(mime, diagnosis, treatments):
    g = r_d = mime.diagnoses[diagnosis + 1]
    for treatment in treatments:
        g = g + (mime.w_m(r_d).relu() if mime.w_m else 1) * mime.treatments[treatment]
    return mime.w_o(g).relu() + g


def plain_gram(gram, code):
    if code >= 6:
        return gram.treatments[code - 6]
    # The ancestors as they are first met: root, a, a's other, b, b's other.
    e = gram.nodes[[[0, 6, 7], [1, 6, 7], [2, 6, 7, 8], [3, 6, 9, 10], [4, 6], [5]][code]]
    w_a = torch.cat([gram.w_own.weight, gram.w_other.weight], 1)
    scores = [gram.u((w_a @ torch.cat([e[0], e_j]) + gram.w_own.bias).tanh()) for e_j in e]
    return torch.cat(scores).softmax(0) @ e


def plain_visit(name, model, visit):
    encoder, like = model.encoder, next(model.parameters())
    x = multi_hot(flat(visit), 14, like)
    if name == "raw":
        return x
    if name.startswith("mime"):
        f = sum((plain_object(encoder, *each) for each in visit.items()), like.new_zeros(encoder.size))
        return encoder.w_v(f).relu() + f
    if name == "gram":
        return sum((plain_gram(encoder, code) for code in flat(visit)), like.new_zeros(encoder.size)).tanh()
    if name == "med2vec":
        return encoder.w_v((x @ encoder.w_c.weight + encoder.w_c.bias).relu()).relu()
    phi = getattr(torch, name.removesuffix("_mlp"), torch.clone)
    v = phi(x @ encoder.layers[0].weight + encoder.layers[0].bias)
    return phi(encoder.layers[2](v)) if name.endswith("_mlp") else v


def bce(p, codes):
    return nn.functional.binary_cross_entropy(p, multi_hot(codes, len(p), p), reduction="sum")


def mean(terms):
    return sum(terms) / max(len(terms), 1)


def plain_auxiliary(mime, patient):
    total = 0
    for diagnosis, treatments in (each for visit in patient for each in visit.items()):
        o = plain_object(mime, diagnosis, treatments)
        total = total + bce(mime.auxiliary.treatments(o).sigmoid(), treatments)
        if diagnosis >= 0:
            total = total - mime.auxiliary.diagnoses(o).softmax(0)[diagnosis].log()
    return total


def plain_loss(name, head, model, patient):
    logits = model.output(model.gru(torch.stack([plain_visit(name, model, each) for each in patient]))[0])
    if head == "case_control":
        return bce(logits[-1].sigmoid(), {0} if cases_of([patient])[0] else set())
    coming = [set(visit) - {-1} for visit in patient[1:]]
    return mean([bce(logits[t].softmax(0), codes) for t, codes in enumerate(coming) if codes])


def test_mime_by_hand():
    """One visit: diagnosis 0 with both treatments, and diagnosis 1 with none. Biases are zero."""
    codes = Codes(["A", "B"], ["s", "t"], [[], []])
    mime = model_of("mime_aux", "case_control", codes, width=2, auxiliary_weight=0.5).encoder
    weights = {
        "diagnoses": [[9, 9], [1, 2], [-1, 1]],
        "treatments": [[1, 1], [2, -3]],
        "w_m.weight": [[0, 1], [-1, 0]],  # σ(Wm·r(d0)) = (2, 0), so G0 = (1, 2) + (2, 0) + (4, 0) = (7, 2)
        "w_o.weight": [[1, -3], [0, 1]],  # o0 = (1, 2) + G0 = (8, 4), and o1 = (0, 1) + (-1, 1) = (-1, 2)
        "w_v.weight": [[1, -1], [-1, 0]],  # F = (7, 6), and v = (1, 0) + F
        "auxiliary.diagnoses.weight": [[0, 0.5], [0, 0]],  # logits (2, 0) and (1, 0)
        "auxiliary.treatments.weight": [[0.25, 0], [0, 0]],  # logits (2, 0) and (-0.25, 0)
    }
    zeros = {name: torch.zeros_like(each) for name, each in mime.state_dict().items()}
    mime.load_state_dict(zeros | {name: torch.tensor(each) for name, each in weights.items()})

    v, loss = mime.with_auxiliary_loss(batch_of([[{0: [0, 1], 1: []}]], codes=codes))

    assert v.tolist() == [[8, 6]]
    wrong_by = [-2, 1, -2, 0, -0.25, 0]  # the two diagnoses, then each object's treatments
    assert loss.item() == pytest.approx(0.5 * sum(math.log(1 + math.exp(each)) for each in wrong_by))
    # v[0] has gradient (2, -1) by F, (4, -8) by G0, and (2, -2) by G1, where Wo's first unit is off.
    by_diagnosis, by_treatment = torch.autograd.grad(v[0, 0], [mime.diagnoses, mime.treatments])
    assert by_treatment.tolist() == [[8, 0], [8, 0]]
    assert by_diagnosis.tolist() == [[0, 0], [4, -8 + 4 * 3], [2, -2]]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("name", ENTRIES)
def test_losses_and_gradients_match_a_plain_loop(name, head, device):
    model, patients = exact_model(name, head, device), random_patients(9)
    loss = mean([plain_loss(name, head, model, patient) for patient in patients])
    objective = loss + 0.01 * sum(
        p.square().sum() for key, p in model.named_parameters() if "bias" not in key
    )
    if name == "mime_aux":
        objective = objective + 0.015 * mean([plain_auxiliary(model.encoder, each) for each in patients])

    assert_close(model.loss(batch_of(patients, device)), loss)
    assert_same_with_gradients(model.parameters(), model.objective(batch_of(patients, device)), objective)


def test_a_flat_visit_counts_a_treatment_for_two_diagnoses_once(device):
    x = batch_of([[{0: [1], 2: [1, 0], -1: [7]}, {}]], device).multi_hot

    for dense in (x.dense(14, torch.float32), x @ torch.eye(14, device=device)):
        assert dense.tolist() == [[1, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1], [0] * 14]


def test_med2vec_pretraining_matches_a_plain_loop(device):
    model, patients = exact_model("med2vec", "pretraining", device), random_patients(9)
    w = model.encoder.w_c.weight.relu()
    total = 0.01 * model.encoder.w_c.weight.square().sum()
    for patient in patients:
        neighbours = [pair for each in pairwise(patient) for pair in permutations(each) if flat(pair[1])]
        by_visit = [
            bce(model.auxiliary(plain_visit("med2vec", model, own)).softmax(0), flat(other))
            for own, other in neighbours
        ]
        by_code = [
            -(w @ w[i]).log_softmax(0)[j] for visit in patient for i, j in permutations(flat(visit), 2)
        ]
        total = total + (mean(by_visit) + mean(by_code)) / len(patients)

    assert_same_with_gradients(model.parameters(), model.objective(batch_of(patients, device)), total)


@pytest.mark.parametrize("name", ["mime", "mime_aux"])
def test_the_benchmarks_padded_batch_does_the_same_work(name, device):
    model, batch = exact_model(name, "case_control", device, l2=0), batch_of(random_patients(9), device)

    assert_same_with_gradients(model.parameters(), model.objective(batch), padded_objective(model, batch))


@pytest.mark.parametrize("name", ["linear", "gram", "mime_aux"])
def test_the_benchmarks_stock_layers_do_the_same_work(name, device):
    model, batch = exact_model(name, "sequential", device), batch_of(random_patients(9), device)

    with stock_layers(model):
        stock = model.objective(batch)

    assert_same_with_gradients(model.parameters(), model.objective(batch), stock)


@pytest.mark.parametrize("lengths", [[1], [1, 1], [3, 40, 1, 7, 7, 2, 9, 12, 3]])
def test_the_gru_is_pytorchs(lengths, device):
    gru = nn.GRU(5, 4).double().to(device)
    x = (3 * torch.randn(sum(lengths), 5)).double().to(device).requires_grad_()
    ours = gru_states(gru, x, Sequences(np.array(lengths), device))
    plain, weights = torch.cat([gru(each)[0] for each in x.split(lengths)]), torch.randn_like(ours)

    assert_same_with_gradients([x, *gru.parameters()], (ours * weights).sum(), (plain * weights).sum())


@pytest.mark.parametrize(
    ("loss", "code", "value", "gradient"),
    [
        (softmax_bce, 0, 0, [0, 0, 0]),
        (softmax_bce, 1, 400 - math.log(2), [2, -1.5, -0.5]),
        (sigmoid_bce, 1, 200, [1, -1, 0]),
    ],
)
def test_a_model_that_is_sure_has_a_true_loss_and_gradient(loss, code, value, gradient, device):
    logits = torch.tensor([[100.0, -100, -100]], device=device, requires_grad=True)

    total = loss(logits, Sets(np.array([0]), np.array([code]), np.ones(1), np.ones(1)))

    assert total.item() == pytest.approx(value, abs=1e-4)
    assert torch.autograd.grad(total, logits)[0][0].tolist() == pytest.approx(gradient, abs=1e-4)


@pytest.mark.parametrize("name", ENTRIES)
def test_a_score_ignores_order_within_visits_other_patients_and_the_future(name, device):
    patients, other = random_patients(7, seed=1), {5: [7, 1], 2: [0]}
    turned = [[{d: each[d][::-1] for d in reversed(each)} for each in patient] for patient in patients]
    models = {head: exact_model(name, head, device) for head in HEADS}

    def scores(patients, head="sequential"):
        return models[head](batch_of(patients, device))

    for head in HEADS:
        assert_close(scores(turned, head), scores(patients, head))
        assert_close(torch.cat([scores([each], head) for each in patients]), scores(patients, head))
    longest = max(patients, key=len)
    before, after = scores([longest]), scores([[*longest[:2], other, *longest[3:]]])
    assert_close(before[:2], after[:2])
    assert not torch.allclose(before[2], after[2])


RUNS = [(name, head) for name in ("raw", "gram", "mime_aux") for head in HEADS] + [("med2vec", "pretraining")]


@pytest.mark.parametrize(("name", "head"), RUNS)
def test_pieces_change_neither_the_gradient_nor_the_dev_loss(name, head, device, monkeypatch):
    patients, found = [[{}], [{-1: [0]}, {}], *random_patients(8)], []
    for size, visits in ((None, 1000), (1, 3), (3, 7)):
        monkeypatch.setitem(nested_task.VISITS_AT_ONCE, device.type, visits)
        trainer = trainer_of(name, head, patients, device, micro_batch_size=size)
        trainer.model.double()
        trainer.optimiser.step = trainer.optimiser.zero_grad = lambda **_: None
        trainer.step(np.arange(10))
        found.append([each.grad for each in trainer.model.parameters()])
        whole = trainer.model.loss(batch_of(patients, device)).item()
        assert trainer.task.evaluate(trainer.model) == {"loss": pytest.approx(whole)}

    assert_close(found[1:], found[:1] * 2)


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
@pytest.mark.parametrize(("name", "head"), RUNS)
def test_training_lowers_the_loss(name, head, precision, device):
    settings = {"steps": 25, "learning_rate": 0.05, "precision": precision, "l2": 0}
    trainer = trainer_of(name, head, random_patients(6), device, **settings)
    before = trainer.task.evaluate(trainer.model)["loss"]

    assert trainer.fit(0).curves[-1]["dev_loss"] < 0.95 * before


@pytest.mark.parametrize(("name", "head"), RUNS)
def test_a_resumed_run_equals_an_unbroken_one(name, head, device, tmp_path):
    def make():
        return trainer_of(name, head, random_patients(30), device, steps=9, epochs=3, learning_rate=0.05)

    resumed, attempts = fit_in_many_attempts(make, tmp_path / "checkpoint", "step", 4)

    assert attempts == 3
    tolerance = 0 if device.type == "cpu" else 1e-3
    assert_close(resumed.model.state_dict(), fit_once(make).model.state_dict(), atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize("name", ["raw", "gram", "mime_aux"])
def test_a_vocabulary_may_lack_treatments_or_diagnoses(name):
    for codes, visit in ((Codes(["A"], [], [[]]), {0: []}), (Codes([], ["s"], []), {-1: [0]})):
        model = model_of(name, "case_control", codes)
        model.objective(batch_of([[visit, {}]], codes=codes)).backward()

        assert all(each.grad.isfinite().all() for each in model.parameters())


def test_parameter_counts_are_as_near_to_linears_as_a_width_can_bring_them():
    def count(name, width=None):
        module, options = entry(name, width=width)
        width = choose_width(module.build, options, PAPER_CODES)
        encoder = module.build(options, PAPER_CODES, width)
        return count_parameters(HEADS["case_control"](encoder, options, PAPER_CODES)), width

    budget = 2312 * 128 + 3 * 128 * (128 + 128 + 2) + 129
    assert count("linear") == count("tanh", 7) == (budget, None)
    assert count("raw")[1] is None
    assert count("mime_aux") == count("mime") == count("mime_shuffled")
    for name in ("relu_mlp", "med2vec", "gram", "mime", "mime_sum"):
        own, width = count(name)
        assert abs(own - budget) < min(abs(count(name, width + step)[0] - budget) for step in (-1, 1))


def test_dev_is_measured_every_hundred_steps_unless_epochs_are_given():
    written = [{}, {"steps": 2000}, {"steps": 30}, {"steps": 2000, "epochs": 4}, {"steps": "none"}]

    assert [entry("mime", **each)[1].epochs for each in written] == [200, 20, 1, 4, 200]


def test_shuffling_moves_linked_treatments_evenly_within_their_visits():
    visits = nested([[{-1: [7], 0: [0], 1: [], 2: []}, {3: [1, 2]}, {}]] * 3000)

    shuffled = shuffle_links(visits, np.random.default_rng(0))

    assert np.array_equal(shuffled.diagnoses, visits.diagnoses)
    links = np.zeros((7, 8))
    np.add.at(links, (shuffled.diagnoses[shuffled.object_of_order], shuffled.treatments), 1)
    assert links[-1, 7] == links[3, 1] == links[3, 2] == links[:3, 0].sum() == links.sum() / 4 == 3000
    assert links[:3, 0] == pytest.approx(1000, abs=80)


# Whole runs, as the workflow makes them.


def job_in(folder, settings, needs, **outputs):
    folder.mkdir()
    outputs = {name: str(folder / file) for name, file in (outputs | {"record": "record.json"}).items()}
    needs = {role: job.outputs["record"] for role, job in needs.items()}
    job = Job("train", {}, settings, "", needs, "", "", "", outputs, setup={"gpu": "never"})
    job.write(job.output("record"), {}, {})
    return job


def write_dataset(folder, splits, cases=cases_of):
    job, arrays = job_in(folder, {}, {}, visits="visits.safetensors", codes="codes.json"), {}
    for name, patients in zip(("train", "dev", "test"), splits, strict=True):
        arrays |= nested(patients).arrays(name) | {f"{name}.is_case": cases(patients)}
    save_file(arrays, job.output("visits"))
    write_json(job.output("codes"), vars(CODES))
    return job


def run(folder, name, options, needs, task="case_control", **extra):
    module = resolve_model(name, Config()).module
    settings = {"module": module, "trainer": options.trainer, "options": options.model_dump(mode="json")}
    settings |= {"seed": 0, "split": 0, "task": task} | extra
    if name == "med2vec" and "trainer" not in extra:
        stage = extra | {"trainer": "clinrepro.tasks.nested_pretraining"}
        needs = needs | {
            "init": run(folder.with_suffix(".first"), name, options.pretraining(), needs, **stage)[0]
        }
    files = {each: each for each in ("weights", "model", "predictions")}
    job = job_in(folder, settings, needs, **files)
    return job, train(job, Checkpoint(job.checkpoint_file, "key", 3600))["summary"]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("name", sorted(set(ENTRIES) - {"mime_shuffled"}))
def test_a_runs_files_rebuild_its_predictions(name, head, tmp_path, monkeypatch):
    monkeypatch.setitem(nested_task.VISITS_AT_ONCE, "cpu", 8)
    splits = [random_patients(8, seed) for seed in range(3)]
    needs = {"dataset": write_dataset(tmp_path / "dataset", splits)}
    job, summary = run(tmp_path / "run", name, entry(name, **SMALL, steps=2)[1], needs, head)

    stored, weights = read_json(job.output("model")), load_file(job.output("weights"))
    module, codes = importlib.import_module(f"clinrepro.models.{stored['module']}"), Codes(**stored["codes"])
    options = module.Options(**stored["options"])
    model = HEADS[stored["task"]](module.build(options, codes, stored["width"]), options, codes)
    model.load_state_dict({key: torch.from_numpy(each) for key, each in weights.items()})

    assert summary.get("width") == stored["width"]
    assert summary["parameters"] == sum(each.size for key, each in weights.items() if "auxil" not in key)
    for split, patients in zip(("dev", "test"), splits[1:], strict=True):
        logits, saved = (
            model(batch_of(patients)),
            torch.from_numpy(load_file(job.output("predictions"))[split]),
        )
        assert len(saved) == sum(len(each) - 1 if head == "sequential" else 1 for each in patients)
        assert_close(saved, logits.argsort(1, descending=True).int() if head == "sequential" else logits)
    if name == "med2vec":
        first = load_file(job.need("init").output("weights"))
        assert all(np.array_equal(each, weights[key]) for key, each in first.items() if "encoder" in key)


@pytest.mark.parametrize("name", ["med2vec", "mime_shuffled"])
def test_weights_follow_the_seed_and_split_and_not_the_test_patients(name, tmp_path):
    def weights(folder, test, **settings):
        splits = [random_patients(8, seed) for seed in (0, 1, test)]
        needs = {"dataset": write_dataset(tmp_path / f"{folder}_dataset", splits)}
        job, _ = run(tmp_path / folder, name, entry(name, **SMALL, steps=2)[1], needs, **settings)
        return job.output("weights").read_bytes()

    assert weights("a", 2) == weights("b", 3)
    assert len({weights("c", 2), weights("d", 2, seed=1), weights("e", 2, split=1)}) == 3


def test_pretraining_is_shared_by_entries_that_differ_only_afterwards():
    first = med2vec.Options().pretraining()

    assert med2vec.Options(units=8, steps=5, l2=0, learning_rate=1).pretraining() == first
    assert (first.updates(100), first.l2, first.keep) == (50, 1e-3, "last")


def crossed_patients(count, seed):
    """All have one visit with diagnoses 0 and 1 and treatments 0 and 1. In cases, 0 was given for 0."""
    random = np.random.default_rng(seed)

    def patient():
        visits = [{random.integers(2, 6): [random.integers(2, 8)]} for _ in range(random.integers(1, 4))]
        first = random.integers(2)
        visits[random.integers(len(visits))] |= {0: [first], 1: [1 - first]}
        return visits

    return [patient() for _ in range(count)]


def is_straight(patients):
    return np.array([any(visit.get(0) == [0] for visit in patient) for patient in patients])


@pytest.mark.parametrize("name", ["mime", "mime_aux", "mime_shuffled", "raw", "relu_mlp", "med2vec", "gram"])
def test_only_true_links_reveal_an_outcome_that_depends_on_links_alone(name, tmp_path):
    splits = [crossed_patients(count, seed) for seed, count in enumerate((200, 60, 600))]
    needs = {"dataset": write_dataset(tmp_path / "dataset", splits, is_straight)}
    options = entry(name, units=16, visit_width=24, steps=120, epochs=4, learning_rate=0.01)[1]

    logits = load_file(run(tmp_path / "run", name, options, needs)[0].output("predictions"))["test"]

    truth = is_straight(splits[2])
    auroc = (1 + np.sign(logits[truth, None] - logits[~truth]).mean()) / 2
    assert auroc > 0.95 if name in ("mime", "mime_aux") else abs(auroc - 0.5) < 0.08
