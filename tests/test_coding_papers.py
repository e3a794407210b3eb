"""MSMN against its authors' values and a plain version, and its baselines against their equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from benchmarks.plain_msmn import PlainMsmn, padded, plain_lstm
from clinrepro.layers import label_attention, text_encoder
from clinrepro.layers.ragged import Ragged
from clinrepro.models import msmn
from clinrepro.tasks.coding_model import Batch, Tokens
from invented import coding_data, documents
from small_models import small

NEAR = {"atol": 1e-5, "rtol": 0}
NOTES = [[2, 3, 9, 4, 4], [5], [7, 2, 8]]
bce = nn.functional.binary_cross_entropy_with_logits


def built(name, device, texts=None, codes=None, **settings):
    module, options = small(name, **settings)
    lexicon = coding_data().lexicon
    lexicon = replace(lexicon, texts=documents(texts or [[2]]), codes=codes or lexicon.codes)
    return module.build(options, lexicon).to(device, torch.float64)


def batch_of(truth, device):
    on_device = torch.tensor(truth, dtype=torch.float64, device=device)
    return Batch(Tokens.of(documents(NOTES), device), on_device, np.array(truth, bool))


@pytest.mark.parametrize("whole_queries", [0, 512], ids=["chunked", "whole"])
def test_msmn_head_equals_the_authors(authors, device, whole_queries, monkeypatch):
    monkeypatch.setattr(label_attention, "WHOLE_QUERIES", whole_queries)
    case = {name: torch.tensor(value) for name, value in authors["msmn_head"].items() if name != "H"}
    head = msmn.Head(msmn.Options(width=8, synonyms_per_code=2), labels=3).eval()
    layers = {
        "keys": (case["W"].T, case["b"]),
        "queries": (case["R"], case["r"]),
        "weight_of": (case["A"], case["a"]),
        "bias_of": (case["g"][None], case["g_0"][None]),
    }
    for name, (weight, bias) in layers.items():
        getattr(head, name).load_state_dict({"weight": weight, "bias": bias})
    hidden = torch.tensor([row for note in authors["msmn_head"]["H"] for row in note], device=device)
    inputs = hidden, Ragged(np.array([5, 3]), device), case["q_lj"].to(device)

    assert_close(head.to(device)(*inputs).cpu(), case["s"], **NEAR)
    head.scoring = "dot"
    assert_close(head(*inputs).cpu(), (case["v_l"] * case["q_lj"].amax(1)).sum(2), **NEAR)


def test_rdrop_equals_the_authors(authors):
    case = authors["msmn_rdrop"]
    passes = [torch.tensor(case[name]).float() for name in ("s_1", "s_2", "y")]

    assert msmn.rdrop_loss(*passes, weight=0).item() == pytest.approx(case["bce"], abs=1e-5)
    assert msmn.rdrop_loss(*passes, msmn.Options().rdrop_weight).item() == pytest.approx(
        case["loss"], abs=1e-5
    )
    assert PlainMsmn(built("msmn", "cpu", TEXTS)).loss(*passes).item() == pytest.approx(
        case["loss"], abs=1e-5
    )


TEXTS = [[2, 9, 9], [3], [4, 5], [6, 7, 8, 9], [10], [11, 2]]
TRUTH = [[1, 0, 1], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("is_large", [False, True])
def test_msmn_equals_a_packed_and_padded_one_in_loss_and_gradients(device, layers, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(label_attention, "WHOLE_QUERIES", 0)
        monkeypatch.setattr(text_encoder, "KEPT_TOKENS", 4)
        monkeypatch.setitem(text_encoder.GROUP_TOKENS, device.type, 4)
    fast, batch = (
        built("msmn", device, TEXTS, layers=layers, dropout=0, lstm_dropout=0),
        batch_of(TRUTH, device),
    )
    plain = PlainMsmn(fast)

    logits = plain(padded(documents(NOTES), device), plain.synonyms(padded(documents(TEXTS), device)))
    losses = fast.objective(batch), plain.loss(logits, logits, batch.truth)
    sum(losses).backward()

    assert_close(*losses)
    assert_close(fast.encoder.lstm.backwards[0].weight_hh_l0.grad, plain.lstm.weight_hh_l0_reverse.grad)
    assert_close(
        *([it.grad for it in (model.words.weight, *model.head.parameters())] for model in (fast, plain))
    )


def test_rdrops_two_passes_draw_their_own_dropout(device):
    losses = []
    for weight in (1, 1000):
        torch.manual_seed(0)
        losses.append(built("msmn", device, TEXTS, rdrop_weight=weight).objective(batch_of(TRUTH, device)))

    assert losses[1] > losses[0]


def test_codes_unseen_in_training_are_scored_and_change_nothing_else(device):
    results = []
    for unseen in ([], [[20], [21]], TEXTS[:2]):
        torch.manual_seed(0)
        model, batch = built("msmn", device, TEXTS + unseen), batch_of(TRUTH, device)
        gradients = torch.autograd.grad(model.objective(batch), list(model.parameters()))
        with torch.no_grad():
            logits = model.eval()(batch.tokens)
        results.append((gradients, logits[:, :3]))

    assert_close(results[1:], results[:1] * 2)
    assert_close(logits[:, 3], logits[:, 0])


def test_msmn_predicts_with_the_weights_that_it_has_now(device):
    model, other, tokens = *(built("msmn", device, TEXTS) for _ in range(2)), batch_of(TRUTH, device).tokens
    with torch.no_grad():
        model.eval()(tokens)
        model.load_state_dict(other.state_dict())

        assert_close(model.eval()(tokens), other.eval()(tokens))


def test_msmn_tells_apart_codes_with_the_same_texts(device):
    model = built("msmn", device, [[1], [1], [4, 5], [6], [1], [1]]).eval()

    logits = model(batch_of(TRUTH, device).tokens)

    assert not torch.allclose(logits[:, 0], logits[:, 2])
    assert [model.trained_texts[row].tolist() for row in (0, 2, 4)] == [[1, 30], [4, 5], [1, 31]]


def attended(keys, queries, hidden):
    return (keys @ queries.T).softmax(0).T @ hidden


def test_joint_laat_follows_its_equations(device):
    model = built("joint_laat", device, codes=["428.0", "401.9", "428.1"], parent_size=4).eval()
    lstm, batch = plain_lstm(model.lstm), batch_of(TRUTH, device)
    parents, codes = [], []
    for note in NOTES:
        hidden = lstm(model.words.weight[note])[0]
        v_parents, v = (
            attended((hidden @ head.keys.weight.T).tanh(), head.queries.weight, hidden)
            for head in (model.parent_head, model.head)
        )
        first, second = model.parent_head.attention.output, model.head.attention.output
        parents.append((v_parents * first.weight).sum(1) + first.bias)
        v = torch.cat([v, (model.projection.weight @ parents[-1].sigmoid()).sigmoid().expand(3, -1)], 1)
        codes.append((v * torch.cat([second.weight, model.from_parents.weight], 1)).sum(1) + second.bias)
    parents, codes = torch.stack(parents), torch.stack(codes)

    assert_close(model(batch.tokens), codes)
    parent_truth = batch.truth.new_tensor([[0, 1], [0, 1], [0, 0]])  # 401 and 428
    assert_close(model.objective(batch), (2 * bce(parents, parent_truth) + 3 * bce(codes, batch.truth)) / 5)


def test_dr_caml_adds_each_positive_codes_distance_from_its_own_description(device):
    model, batch = built("dr_caml", device, TEXTS[:3], description_weight=10).eval(), batch_of(TRUTH, device)

    def distance(code):
        words = nn.functional.pad(model.title_words.weight[TEXTS[code]].T, (5, 5))
        z = model.title_output(model.title_convolution.filters(words).tanh().amax(1))
        return (z - model.head.output.weight[code]).square().mean()

    expected = bce(model(batch.tokens), batch.truth) + 10 * (distance(0) + 2 * distance(2)) / 3
    assert_close(model.objective(batch), expected)
    assert model.objective(batch_of([[0] * 3] * 3, device)).isfinite()


def test_multirescnn_follows_its_equations_and_trains_on_one_token(device):
    model, note = built("multirescnn", device, windows=[3, 5], dropout=0), NOTES[0]

    def convolved(layer, x):
        return nn.functional.conv1d(x, layer.filters.weight, layer.filters.bias, padding=layer.window // 2)

    channels = []
    for channel in model.channels:
        a = convolved(channel.base, model.words.weight[note].T[None]).tanh()
        r = channel.first.norm(convolved(channel.first.convolution, a)).tanh()
        r = channel.second.norm(convolved(channel.second.convolution, r))
        channels.append((r + channel.shortcut.norm(convolved(channel.shortcut.convolution, a))).tanh()[0].T)
    hidden, output = torch.cat(channels, 1), model.head.output
    expected = (attended(hidden, model.queries.weight, hidden) * output.weight).sum(1) + output.bias

    assert_close(model(Tokens.of(documents([note]), device))[0], expected)
    assert model(Tokens.of(documents([[5]]), device)).isfinite().all()
