"""A trainer that is stopped anywhere goes on as if it had not been."""

import itertools
from contextlib import suppress

import pytest
import torch
from torch.testing import assert_close

from clinrepro.checkpoints import Checkpoint, read_header
from clinrepro.errors import Stopped, UserError
from small_models import NEURAL, small_trainer

HOUR = 3600


def at_call(owner, method, number, act):
    original, calls = getattr(owner, method), itertools.count(1)

    def wrapped(*arguments):
        if next(calls) == number:
            act()
        return original(*arguments)

    setattr(owner, method, wrapped)


def fit_in_many_attempts(make, path, where, number):
    """Each attempt gets a SIGTERM at that call of `step` or `evaluate`."""
    for attempt in range(200):
        trainer, checkpoint = make(), Checkpoint(path, "key", HOUR)
        torch.manual_seed(attempt)
        at_call(trainer if where == "step" else trainer.task, where, number, checkpoint.stop)
        with suppress(Stopped):
            trainer.fit(0, checkpoint)
            return trainer, checkpoint.usage["attempts"]
    raise AssertionError("it gets nowhere")


def untimed(history):
    return [{name: value for name, value in point.items() if name != "time"} for point in history.curves]


def fit_once(make):
    trainer = make()
    torch.manual_seed(0)
    trainer.fit(0)
    return trainer


@pytest.mark.parametrize("name", NEURAL)
def test_every_model_resumes_in_mid_epoch(name, device, tmp_path):
    def make():
        return small_trainer(name, device, epochs=3, precision="float32", schedule="linear", warmup_steps=5)

    whole = fit_once(make)
    resumed, attempts = fit_in_many_attempts(make, tmp_path / "checkpoint", "step", 4)

    assert attempts == 5  # 18 steps, in fours
    tolerance = 0 if device.type == "cpu" else 1e-3
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("where", "number"), [("step", 1), ("step", 6), ("step", 7), ("evaluate", 2)])
def test_the_best_weights_plateaus_and_early_stopping_survive(tmp_path, where, number):
    def make():
        settings = {"schedule": "plateau", "plateau_epochs": 1, "keep": "best", "patience": 3}
        return small_trainer("caml", torch.device("cpu"), epochs=40, learning_rate=0.3, **settings)

    whole = fit_once(make)
    resumed, _ = fit_in_many_attempts(make, tmp_path / "checkpoint", where, number)

    assert whole.history.best_epoch < len(whole.history.curves) < 40
    assert untimed(resumed.history) == untimed(whole.history)
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_the_loss_scale_survives_and_a_run_can_move_to_other_hardware(device, tmp_path):
    first = small_trainer("transicd", device, epochs=2, precision="float16")
    first.fit(0, Checkpoint(tmp_path / "checkpoint", "key", 0))
    again = small_trainer("transicd", device, epochs=2, precision="float16")
    elsewhere = small_trainer("transicd", torch.device("cpu"), epochs=2, precision="float32")

    for trainer in (again, elsewhere):
        trainer.restore(first.state())

    assert again.scaler.state_dict() == first.scaler.state_dict()
    assert_close(elsewhere.model.state_dict(), first.model.state_dict(), check_device=False)


def saved_steps(path):
    return read_header(path)["values"]["history"]["steps"]


def stopped_after_three_steps(path):
    trainer, checkpoint = small_trainer("caml", torch.device("cpu")), Checkpoint(path, "key", HOUR)
    at_call(trainer, "step", 3, checkpoint.stop)
    with pytest.raises(Stopped):
        trainer.fit(0, checkpoint)


def test_another_key_or_a_damaged_file_starts_afresh_and_says_so(tmp_path, capsys):
    stopped_after_three_steps(path := tmp_path / "checkpoint")
    assert Checkpoint(path, "key", HOUR).resume(list).values["history"]["steps"] == 3

    assert Checkpoint(path, "other", HOUR).resume(list) is None
    path.write_bytes(path.read_bytes()[:-100])
    assert Checkpoint(path, "key", HOUR).resume(list) is None
    assert capsys.readouterr().out.count("Starting afresh") == 2


def test_ruined_weights_never_replace_a_sound_checkpoint(tmp_path):
    stopped_after_three_steps(path := tmp_path / "checkpoint")
    trainer = small_trainer("caml", torch.device("cpu"))
    at_call(trainer, "step", 1, lambda: trainer.model.queries.weight.data.fill_(torch.nan))

    with pytest.raises(UserError, match="loss became nan"):
        trainer.fit(0, Checkpoint(path, "key", 0))

    assert saved_steps(path) == 3
