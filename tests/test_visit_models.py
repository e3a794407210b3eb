"""Neural models of visits: their equations, masking, optimiser, and one contract for all."""

import importlib

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.plain_behrt import PlainBehrt
from clinrepro.checkpoints import Checkpoint
from clinrepro.errors import Stopped
from clinrepro.models import behrt, deepr, retain
from clinrepro.planning.modules import declared, discover
from clinrepro.tasks.visit_masked import MaskedTask, mask
from clinrepro.tasks.visit_neural import VisitTask
from clinrepro.tasks.visit_options import SequenceOptions
from clinrepro.training.loop import Trainer
from clinrepro.training.optimiser import BertAdam
from clinrepro.visits.histories import Histories
from clinrepro.visits.window import FIRST_CONDITION, MASK, last_tokens, tokens_of
from invented_visits import CONDITIONS, histories_of, random_patients, visit_data

MODELS = [
    name
    for name in discover("models")
    if issubclass(declared(f"clinrepro.models.{name}", "Options"), SequenceOptions)
]
SMALL = {"layers": 2, "heads": 2, "width": 16, "feed_forward": 32, "initial_deviation": 0.3}
SMALL |= {"embedding_size": 16, "filters": 16, "units": 8}


def small(name, **settings):
    module = importlib.import_module(f"clinrepro.models.{name}")
    sizes = {key: value for key, value in SMALL.items() if key in module.Options.model_fields}
    return module, module.Options(**sizes | {"batch_size": 32, "learning_rate": 0.01} | settings)


def trainer_of(name, device, **settings):
    module, options = small("behrt" if name == "masked" else name, **settings)
    data = visit_data()
    torch.manual_seed(0)
    if name == "masked":
        model = module.build_masked(options, CONDITIONS)
        task = MaskedTask(data.train.histories, data.dev.histories, options, CONDITIONS, device)
    else:
        model, task = module.build(options, CONDITIONS), VisitTask(data, options, device)
    return Trainer(model.to(device), task, options, task.precision)


def window_of(*patients):
    return last_tokens(histories_of(*patients), 100, CONDITIONS)


def assert_same_with_gradients(model, ours, plain):
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-3)
    weights = torch.randn_like(ours)
    gradients = [
        torch.autograd.grad((each * weights).sum(), list(model.parameters())) for each in (ours, plain)
    ]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-2)


@pytest.mark.parametrize("eager", [True, False])
def test_behrt_equals_a_padded_one_from_stock_parts(device, eager):
    options, window = small("behrt")[1], window_of(*random_patients(20, 0))
    tokens, model = tokens_of(window), behrt.build(options, CONDITIONS).to(device).eval()
    assert_same_with_gradients(model, model(window), PlainBehrt(model, eager).eval()(tokens, 30))

    model = behrt.build_masked(options, CONDITIONS).to(device).eval()
    batch = mask(tokens, torch.rand(len(tokens.ids)).numpy(), CONDITIONS)
    assert_same_with_gradients(
        model, model.objective(batch), PlainBehrt(model, eager).eval().masked_loss(batch, 30)
    )


def test_attention_with_dropout_keeps_sequences_of_one_length_apart(device):
    model = behrt.build(small("behrt", dropout=0, attention_dropout=1e-7)[1], CONDITIONS).to(device)
    window = window_of([[1], [2]], [[3], [4]], [[5, 6, 7]], [[0]], [[1]])

    assert_same_with_gradients(model, model.train()(window), model.eval()(window))


def test_behrt_is_the_papers_size_and_keeps_its_sinusoid():
    model = behrt.build(behrt.Options(), 301)
    layer = 4 * (288 * 288 + 288) + 2 * 288 * 512 + 512 + 288 + 4 * 288
    embeddings, head = (305 + 1321 + 2) * 288 + 2 * 288, 288 * 288 + 288 + 288 * 301 + 301

    assert sum(parameter.numel() for parameter in model.parameters()) == 6 * layer + embeddings + head
    angle = 7 / 10000 ** (10 / 288)
    assert model.body.position_table[7, 10:12].tolist() == pytest.approx([np.sin(angle), np.cos(angle)])
    scaled = behrt.build(behrt.Options(layers=1, position_scale=0.5), 301).body.position_table
    assert torch.equal(2 * scaled, model.body.position_table)
    assert model.body.tokens.weight.std().item() == pytest.approx(0.02, rel=0.02)


def test_each_ablation_hides_just_its_own_input():
    histories = histories_of([[1], [2], [3]])
    ageless = Histories(
        *(
            np.full(3, 100) if name == "ages" else getattr(histories, name)
            for name in Histories.__dataclass_fields__
        )
    )

    def differs(first, second, **settings):
        torch.manual_seed(0)
        model = behrt.build(small("behrt", **settings)[1], CONDITIONS).eval()
        return not torch.allclose(
            *(model(last_tokens(each, 100, CONDITIONS)) for each in (first, second)), atol=1e-6
        )

    two_apart, adjacent = histories_of([[3], [2], [1]]), histories_of([[2], [1], [3]])
    assert [differs(histories, ageless, age=age) for age in (True, False)] == [True, False]
    assert [differs(histories, two_apart, age=False, position=on) for on in (True, False)] == [True, False]
    assert [differs(histories, adjacent, age=False, position=False, segment=on) for on in (True, False)] == [
        True,
        False,
    ]


def test_masking_has_the_papers_shares_and_spares_special_and_unseen_tokens():
    tokens = tokens_of(window_of(*[[[0, CONDITIONS + 5]] * 20] * 5000))

    batch = mask(tokens, np.random.default_rng(0).random(len(tokens.ids), np.float32), CONDITIONS)

    shown, total = batch.tokens.ids[batch.places], 100_000
    assert set(tokens.ids[batch.places]) == {FIRST_CONDITION}
    assert set(batch.truth) == {0}
    assert np.array_equal(np.delete(batch.tokens.ids, batch.places), np.delete(tokens.ids, batch.places))
    shares = np.bincount(shown, minlength=FIRST_CONDITION + CONDITIONS + 1) / total
    swapped = 0.015 / CONDITIONS
    assert shares[MASK] == pytest.approx(0.12, rel=0.03)
    assert np.delete(shares, MASK) == pytest.approx([0, 0, 0.015 + swapped, *[swapped] * 7, 0], rel=0.2)


def test_masked_dev_loss_is_the_same_in_any_pieces(device):
    whole, split = (
        trainer_of("masked", device, micro_batch_size=size, precision="float32") for size in (None, 1)
    )

    assert split.task.evaluate(whole.model) == pytest.approx(whole.task.evaluate(whole.model), rel=1e-3)


def test_bert_adam_by_hand(device):
    matrix, bias = (nn.Parameter(torch.ones(shape, device=device)) for shape in ((1, 2), (2,)))
    optimiser, expected = BertAdam([matrix, bias], 0.1, 0.5), np.ones((2, 2))
    means, squares = np.zeros((2, 2, 2))
    for raw, clipped in (([3.0, 4.0], [0.6, 0.8]), ([0.3, -0.4], [0.3, -0.4])):
        matrix.grad, bias.grad = torch.tensor([raw], device=device), torch.tensor(raw, device=device)
        optimiser.step()
        means, squares = 0.9 * means + 0.1 * np.array(clipped), 0.999 * squares + 0.001 * np.square(clipped)
        expected -= 0.1 * (means / (np.sqrt(squares) + 1e-6) + np.array([[0.5], [0]]) * expected)

    assert np.array([matrix[0].tolist(), bias.tolist()]) == pytest.approx(expected, abs=1e-4)


def test_deepr_joins_visits_with_their_gaps():
    days = np.array([0, 31, 63, 246, 612, 979, 5])
    visits = Histories(np.array([6, 1]), np.array([2, 1, 1, 1, 1, 1, 1]), days, days, np.arange(8))

    ids, lengths = deepr.sentences(visits)

    assert (ids.tolist(), lengths.tolist()) == ([5, 6, 0, 7, 1, 8, 2, 9, 3, 10, 4, 11, 12], [12, 1])


def test_deepr_equals_plain_convolutions(device):
    model = deepr.build(small("deepr", windows=(3, 4, 5))[1], CONDITIONS).to(device).eval()
    patients = [*random_patients(6, 0), [[2]], [[1]] * 6]

    def plain(patient):
        x = model.tokens(torch.from_numpy(deepr.sentences(histories_of(patient))[0]).to(device)).T
        motifs = [
            each(nn.functional.pad(x, margins))
            for each, margins in zip(model.convolutions, [(1, 1), (2, 1), (2, 2)], strict=True)
        ]
        return model.output(torch.cat(motifs).relu().max(1).values)

    with torch.backends.cudnn.flags(enabled=False):
        assert_same_with_gradients(
            model, model(window_of(*patients)), torch.stack(list(map(plain, patients)))
        )


@pytest.mark.parametrize("gaps", [False, True])
def test_retain_equals_its_equations(device, gaps):
    model, patients = (
        retain.build(small("retain", gaps=gaps, dropout=0)[1], CONDITIONS).to(device),
        random_patients(6, 0),
    )

    def plain(patient):
        v = x = torch.stack([model.embedding.weight[torch.tensor(visit)].sum(0) for visit in patient[::-1]])
        if gaps:
            x = torch.cat([v, v.new_tensor([[np.log(51)]] * (len(v) - 1) + [[0]])], 1)
        alpha, beta = model.alpha(model.alpha_gru(x)[0]).softmax(0), model.beta(model.beta_gru(x)[0]).tanh()
        return model.output((alpha * beta * v).sum(0))

    with torch.backends.cudnn.flags(enabled=False):
        assert_same_with_gradients(
            model, model(window_of(*patients)), torch.stack(list(map(plain, patients)))
        )
        with torch.no_grad():
            predicted = model.eval()(window_of(*patients))
            torch.testing.assert_close(
                predicted, torch.stack(list(map(plain, patients))), atol=1e-4, rtol=1e-3
            )


@pytest.mark.parametrize("name", MODELS)
def test_a_patient_scores_the_same_alone_and_among_others(device, name):
    trainer, patients = trainer_of(name, device), [*random_patients(9, 3), [[CONDITIONS + 2]]]

    def predict(*group):
        return trainer.task.predict(trainer.model, histories_of(*group), torch.float32)

    assert predict(*patients) == pytest.approx(np.concatenate(list(map(predict, patients))), abs=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_a_planted_rule(device, name):
    curves = trainer_of(name, device, epochs=25, dropout=0, optimiser="adamw").fit(0).curves

    assert curves[0]["dev_aps"] < 0.75
    assert max(point["dev_aps"] for point in curves) > 0.85


@pytest.mark.parametrize("name", [*MODELS, "masked"])
def test_a_stopped_run_resumes_to_the_same_weights(device, name, tmp_path):
    whole, stopped, resumed = (trainer_of(name, device, epochs=2, watch="loss") for _ in range(3))
    torch.manual_seed(1)
    whole.fit(0)
    checkpoint, step = Checkpoint(tmp_path / "checkpoint", "key", 1000), stopped.step

    def step_and_stop(rows):
        if stopped.history.steps == 5:
            checkpoint.stop()
        return step(rows)

    stopped.step = step_and_stop
    torch.manual_seed(1)
    with pytest.raises(Stopped):
        stopped.fit(0, checkpoint)
    torch.manual_seed(2)
    resumed.fit(0, Checkpoint(tmp_path / "checkpoint", "key", 1000))

    exact = {"atol": 0, "rtol": 0} if device.type == "cpu" else {"atol": 1e-3, "rtol": 1e-2}
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), **exact)
