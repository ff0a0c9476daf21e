import math
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.analysis.metrics.names import suggests_measurement
from samerun.analysis.metrics.scrape import parse_rule, scrape
from samerun.model.errors import SamerunError


def found(text, *rules):
    return {
        name: list(points)
        for name, points in scrape([text.encode()], map(parse_rule, rules)).items()
    }


@pytest.mark.parametrize(
    ("line", "step", "values"),
    [
        ("step=3 loss=0.31", 3, {"loss": 0.31}),
        ("loss = 0.31", 0, {"loss": 0.31}),
        ("iter 10: train loss 2.3, val loss 2.4", 10, {"train_loss": 2.3, "val_loss": 2.4}),
        ("{'loss': 0.31}", 0, {"loss": 0.31}),
        ("{'loss': '0.31', 'grad_norm': '2', 'epoch': '0.5'}", 0.5, {"loss": 0.31}),
        ('{"global_step": 7, "train/loss": 1e-3}', 7, {"train/loss": 0.001}),
        ("Epoch [2/5], Step [100/600], Loss: 0.25", 100, {"loss": 0.25}),
        ("loss in epoch 4 iteration 1: 1.25", 1, {"loss": 1.25}),
        ("Average loss at epoch 2/5, step 10 is 0.5", 10, {"average_loss": 0.5}),
        ("Accuracy after 5 epochs: 0.75", 0, {"accuracy": 0.75}),
        ("Best loss at epoch 3, acc: 0.5", 3, {"acc": 0.5}),
        ("Epoch: 0005 val_ap= 0.75 time= 0.9", 5, {"val_ap": 0.75}),
        ("epoch:20, HR@10: 0.94, P@1: 0.5, latency@95: 3.5", 20, {"hr@10": 0.94, "p@1": 0.5}),
        ("1 | criterion | NTXentLoss | 0      | train | 0    ", 0, {}),
        ("COMET INFO:     train/train_loss               : 0.6933", 0, {}),
        ("12 | val_acc   | Accuracy   | 1.2 K ", 0, {}),
        ("3 | train | loss | 0.25", 0, {"loss": 0.25}),
        ("sMAPE: 18.5, MASE: 1.25", 0, {"smape": 18.5, "mase": 1.25}),
        ("root@10.0.0.7: 3 jobs, root@7f3a: 2", 0, {}),
        ("test result: OrderedDict([('mrr@10', 0.5), ('n', 3)])", 0, {"mrr@10": 0.5}),
        ("ROC score: 0.75", 0, {"roc_score": 0.75}),
        ("Test ROC score: 0.75", 0, {"test_roc_score": 0.75}),
        ("2ms/step - loss: 0.3 - val_accuracy: 0.9", 0, {"loss": 0.3, "val_accuracy": 0.9}),
        (
            "Test set: Average loss: 0.04, Accuracy: 9850/10000 (98%)",
            0,
            {"average_loss": 0.04, "accuracy": 0.985},
        ),
        ("| epoch   1 | lr 20.0 | loss  7.6 | ppl  1,234.5 |", 1, {"loss": 7.6, "ppl": 1234.5}),
        ("step 1,000 loss tensor(0.5, grad_fn=<Mean>)", 1000, {"loss": 0.5}),
        ("episode 4 reward -13.5 acc=np.float64(0.5).", 4, {"reward": -13.5, "acc": 0.5}),
        ("\x1b[32mloss\x1b[0m: \x1b[1m0.2\x1b[0m", 0, {"loss": 0.2}),
        ("epoch 2 loss 1.0 time/step 0.0213 s/it 4 avg step 0.31s", 2, {"loss": 1.0}),
        ("100%|####| 50/50 [00:01<00:00, 40it/s, loss=0.1]", 0, {"loss": 0.1}),
        (" 40%|#   | 20/50 [00:01<00:00, 40it/s, loss=0.9]step 5 loss 0.2", 5, {"loss": 0.2}),
        ("step 1 loss 9\rstep 2 loss 8\r\n", 2, {"loss": 8}),
        ("step=1 val_ms_ssim=0.9 ssim_weight=2 f1_time=3 lr=4", 1, {"val_ms_ssim": 0.9}),
        ("loss 2 | F1 0.5", 0, {"loss": 2, "f1": 0.5}),
        ("Best model test accuracy: 0.75", 0, {"test_accuracy": 0.75}),
        ("Accuracy 70.5%, Max accuracy: 81.5%", 0, {"accuracy": 70.5, "max_accuracy": 81.5}),
        ("loss 0.5 min loss 0.25", 0, {"loss": 0.5, "min_loss": 0.25}),
        ("Pseudo dice [np.float32(0.75)]", 0, {"dice": 0.75}),
        ("loss [0.5] acc [0.1, 0.2] ppl [3] dice [0.5/2]", 0, {"loss": 0.5}),
        ("LOSS: inf", 0, {"loss": math.inf}),
    ],
)
def test_what_scripts_print_is_read(line, step, values):
    assert found(line) == {name: [(step, value)] for name, value in values.items()}


@pytest.mark.parametrize(
    "line",
    [
        "loss_scale=65536 grad_acc=4 accumulation 2 loss_weight: 0.5 accelerator 1",
        "saved to ckpt/epoch=3-val_loss=0.31.ckpt",
        "saved best acc 2026-12-25_11-00",
        "no improvement in loss 5 epochs",
        "    loss = 0.5 * error",
        "loss information follows",
        "100%|####| 999/1000 [00:01<00:00, 40it/s, loss=0.9]",
        "12it [00:01, 40it/s, loss=0.9]\x1b[A",
    ],
)
def test_what_only_looks_like_a_result_is_not(line):
    assert found(line) == {}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[Epoch 1/9] [D loss: 1] [G loss: 2]", {"d_loss": [1], "g_loss": [2]}),
        ("policy loss nan value loss 2", {"policy_loss": [math.nan], "value_loss": [2]}),
        ("top1 acc 1 top5 acc 2", {"top1_acc": [1], "top5_acc": [2]}),
        ("micro f1 0.5, macro f1 0.25", {"micro_f1": [0.5], "macro_f1": [0.25]}),
        ("loss 3, kl loss 1", {"loss": [3], "kl_loss": [1]}),
        ("Train Loss: 1 Vali Loss: 2", {"train_loss": [1], "vali_loss": [2]}),
        (
            "Train Loss 1 Acc 2 | Val Loss 3 Acc 4",
            {"train_loss": [1], "train_acc": [2], "val_loss": [3], "val_acc": [4]},
        ),
        ("train with loss 1, test with loss 2", {"train_loss": [1], "test_loss": [2]}),
        (
            "train: top1 acc 1 top5 acc 2 val: top1 acc 3",
            {"train_top1_acc": [1], "train_top5_acc": [2], "val_top1_acc": [3]},
        ),
        ("policy loss 1", {"loss": [1]}),
        ("top acc1 1 top acc5 2", {"acc1": [1], "acc5": [2]}),
        ("batch loss 1 batch loss 2", {"loss": [1, 2]}),
        ("[{'loss': 1, 'val_loss': 2}, {'loss': 3}]", {"loss": [1, 3], "val_loss": [2]}),
        ("loss 1 val loss 2 loss 3", {"loss": [1, 3], "val_loss": [2]}),
    ],
)
def test_two_quantities_with_one_name_on_a_line_are_two_curves(line, expected):
    values = {name: list(series.values) for name, series in scrape([line.encode()]).items()}
    assert repr(values) == repr({name: list(map(float, each)) for name, each in expected.items()})


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["Train: [0] Loss 1", "Test: [0] Loss 2", "Train: [1] Loss 3", "Test: [1] Loss 4"],
            {"loss": [1, 3], "test_loss": [2, 4]},
        ),
        (
            ["train Loss: 1 Acc: 2", "val Loss: 3 Acc: 4"],
            {"train_loss": [1], "acc": [2], "val_loss": [3], "val_acc": [4]},
        ),
        (["loss 1", "Test: acc 2", "loss 3", "Test: acc 4"], {"loss": [1, 3], "acc": [2, 4]}),
        (["Val: acc 1", "Test: acc 2", "Val: acc 3"], {"acc": [1, 3], "test_acc": [2]}),
        (["loss 1", "pkg.train | Eval Epoch: 1 Clip Loss: 2"], {"loss": [1], "eval_loss": [2]}),
        (["val_loss 1", "Evaluation: val_loss 2"], {"val_loss": [1, 2]}),
        (["loss 1", "val loss 2 | loss 3"], {"loss": [1, 3], "val_loss": [2]}),
        (["loss 1", "eval.py:7 loss 2"], {"loss": [1, 2]}),
    ],
)
def test_an_evaluations_lines_are_kept_out_of_the_trainings_curve(lines, expected):
    whole, by_line, context = scrape(["\n".join(lines).encode()]), {}, {}
    for line in lines:
        scrape([line.encode()], (), by_line, context)
    for series in whole, by_line:
        assert {name: list(one.values) for name, one in series.items()} == expected


def test_more_names_and_patterns():
    text = "epoch 1 Kappa: 0.5 top 5 0.7\nat 9 the score was 12\n"
    assert found(text, "kappa") == {"kappa": [(1, 0.5)]}
    assert found(text, r"top5=top 5 (\S+)") == {"top5": [(1, 0.7)]}
    assert found(text, r"score=at (?P<step>\d+) .* was (\d+)") == {"score": [(9, 12)]}


@pytest.mark.parametrize("rule", ["", "=x", "a=", "a=("])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(SamerunError, match="--scrape"):
        parse_rule(rule)


@given(st.floats(), st.integers(0, 10**9), st.sampled_from(["=", ": ", " ", " = "]), st.binary())
def test_any_printed_number_comes_back_whatever_went_before(value, step, separator, noise):
    log = noise + f"\nstep{separator}{step} my_loss{separator}{value!r}\n".encode()
    assert repr(list(scrape([log])["my_loss"])[-1]) == repr((step, value))


def test_measurements_are_told_from_results():
    names = [
        "Perf/SeqPerSec",
        "charts/SPS",
        "dur",
        "times.total_training",
        "train_runtime",
        "eval_samples_per_second",
        "tokens/s",
        "loss_time",
    ]
    names += ["step_time_avg", "time_per_step", "ms/batch", "time/collect", "gpu_mem_gb", "dt#2"]
    names += ["time_between_sampling", "ray/tune/time_since_restore#2", "learner/update_timer"]
    names += ["steps_lifetime_throughput/throughput_since_last_reduce"]
    assert all(map(suggests_measurement, names))
    scores = ["val_ms_ssim", "wind_speed_rmse", "memory_recall", "time_series_mae", "perf/accuracy"]
    others = ["loss", "learning_rate", "time_loss", "timestep", "grad_norm", *scores]
    others += ["time_steps", "time_mse", "time_to_event", "time_weighted_return"]
    assert not any(map(suggests_measurement, others))


WORDS = ["loss", "acc1", "top5", "step", "epoch", " ", "=", ".", ",", "/", "-", "e", "é", "\n"]
WORDS += [" val ", " top1 acc 1", " top5 acc 5", " a acc1 1", " b acc5 5"]


@given(st.lists(st.sampled_from(WORDS) | st.text("0159", min_size=1, max_size=3), max_size=12))
def test_a_line_is_read_alike_whatever_line_of_its_shape_came_before(words):
    text = "loss 2/" + "".join(words)
    text += "\n" + text.translate(str.maketrans("0159", "5910"))
    by_shape = found(text, "top5")
    with mock.patch("samerun.analysis.metrics.scrape.shape_of", str.encode):
        assert repr(by_shape) == repr(found(text, "top5"))


def test_a_name_may_begin_with_a_number():
    assert list(found("Eval: 16_h1=0.5, 16_l2=0.25, 32_l2=0.75\n", "16_l2")) == ["16_l2"]


def test_every_name_leaves_out_clocks_and_numbers_with_a_unit():
    text = "INFO 12:01 step 3 | kappa 0.5 | rate 14.9 seq/s | wait 3 ms | after 9\npid 7\n"
    assert found(text, "*") == {"kappa": [(3, 0.5)]}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("The RMSE of prediction is: 0.445", {"rmse": 0.445}),
        ("td_error_abs:   0.59\treturn_mean:   1.78", {"return_mean": 1.78}),
        ("[('ndcg@10', np.float64(0.9)), ('mrr', 0.25)]", {"ndcg@10": 0.9, "mrr": 0.25}),
        ("Test precision : 0.9100", {"test_precision": 0.91}),
        ("loss 1 precision=16, solver precision = 0.001", {"loss": 1}),
        ("{'rocauc': 0.75}", {"rocauc": 0.75}),
        ("Eval: 16_loss=0.25, 32_loss=0.5", {"16_loss": 0.25, "32_loss": 0.5}),
        ("Average return: 12.5", {"average_return": 12.5}),
        ("Test AUC: 0.91", {"test_auc": 0.91}),
        ("Mean squared error: 2548.07", {"mean_squared_error": 2548.07}),
        (
            "Epoch: 1 - valid loss: 0.6, valid error: 5.00e-01",
            {"valid_loss": 0.6, "valid_error": 0.5},
        ),
        ("test_err=0.031", {"test_err": 0.031}),
        ("Error rate: 0.25", {"error_rate": 0.25}),
        ("L2 relative error: 0.002", {"relative_error": 0.002}),
        ("HTTP error: 1.1", {}),
        ("validation error: 3 fields are missing", {}),
        ("R2 score = 0.47, F1 score: 0.5", {"r2_score": 0.47, "f1_score": 0.5}),
        ("# of episode :20, avg score : 21.5", {"avg_score": 21.5}),
        ("opened fid 3", {}),
        ("    return 0.5", {}),
    ],
)
def test_well_known_scores_are_read_with_no_rule(line, expected):
    found = scrape([line.encode()])
    assert {name: series.values[-1] for name, series in found.items()} == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "  epoch    train_loss    valid_acc     dur\n-------  ---  ---  ---\n"
            "      1        \x1b[36m0.69\x1b[0m       0.5  0.02\n      2   inf   0.75  0.01\n",
            {"train_loss": [(1, 0.69), (2, float("inf"))], "valid_acc": [(1, 0.5), (2, 0.75)]},
        ),
        (
            "  118 Step\tLoss\n  266     0\t8.5\n  270 saved\n  273    10\t7.5\n  280 loss 7\n",
            {"loss": [(0, 8.5), (10, 7.5), (2, 7)]},
        ),
        (
            "| Epoch | Val Acc (%) | acc5 | time |\n|---|---|---|---|\n| 3 | 91.5 | 99 | 00:01 |\n",
            {"val_acc": [(3, 91.5)], "acc5": [(3, 99)]},
        ),
        (
            "  Epoch  GPU_mem  box_loss  Size\n  1/9  0G  1.2  640: 100%|##| 8/8 [00:01]\n"
            "  all  128  929  0.6\n  2/9  0G  1.1  640:  50%|# | 4/8 [00:01]\n",
            {"box_loss": [(1, 1.2)]},
        ),
        (
            "E    #    LOSS NER  ENTS_F  SCORE \n---  ---  ---\n  1    5   322.40   84.51   0.85\n",
            {"loss_ner": [(5, 322.4)], "score": [(5, 0.85)]},
        ),
        ("#  loss  acc\n1  0.5  0.9\n", {}),
        ("run  epoch  loss  acc\n     1  0.5  0.9\n", {}),
        ("   precision  recall  f1-score\n   1  0.5  0.9\n", {}),
        ("at each step the loss falls\n1 2 3 4 5 6\n", {}),
    ],
    ids=[
        "colours",
        "logger",
        "bars",
        "progress-bar",
        "number-sign",
        "comment",
        "empty-cell",
        "no-step",
        "sentence",
    ],
)
def test_tables(text, expected):
    assert found(text) == expected
    series, context = {}, {}
    for line in text.encode().splitlines(keepends=True):
        scrape([line], (), series, context)
    assert {name: list(points) for name, points in series.items()} == expected


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("Minimum val loss: 0.25", "minimum_val_loss"),
        ("Yes! New best smoothed pseudo val loss: 0.25", "best_val_loss"),
        ("Lowest val_loss = 0.25", "lowest_val_loss"),
        ("after 2 min val loss 0.25", "val_loss"),
        ("max mem: 12 val loss 0.25", "val_loss"),
    ],
)
def test_the_best_value_so_far_is_no_point_of_the_curve(line, name):
    curves = found(f"step 10 val loss 0.25\n{line}\nstep 20 val loss 0.5\n{line}\n")
    assert curves.keys() == {"val_loss", name}
    assert name == "val_loss" or curves["val_loss"] == [(10, 0.25), (20, 0.5)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "[7] Learner profile tree view:\ntrain: 1.9\n  clip: 0.1, losses: 0.4\n[7] loss: 0.3",
            ["profile/losses", "loss"],
        ),
        ("Timings:\nloss=0.4 forward=0.1\n\nacc=0.9", ["profile/loss", "acc"]),
        ("Timing:\nforward: 0.1\ntest accuracy: 0.9", ["test_accuracy"]),
        ("Chosen profile:\nloss: 0.4\nloss: 0.3\nloss: 0.2", ["profile/loss", "loss"]),
        ("acc 0.9, timing: forward: 0.1, loss: 0.2", ["acc", "profile/loss"]),
        ("time (ms) | forward: 1.5 | loss: 2.5", ["profile/loss"]),
        ("timing: forward=0.1 backward=0.2 | loss=0.3", ["loss"]),
        ("step 3 timing: forward=0.1 loss=0.3", ["loss"]),
        ("time: 0.5, loss: 0.3", ["loss"]),
        ("time/loss: 0.5", ["time/loss"]),
    ],
)
def test_the_times_of_a_profile_are_set_apart_from_results(text, names):
    assert list(found(text)) == names
    series, context = {}, {}
    for line in text.splitlines(keepends=True):
        scrape([line.encode()], (), series, context)
    assert list(series) == names
    assert [suggests_measurement(name) for name in names] == ["/" in name for name in names]


@pytest.mark.parametrize(
    "lines",
    [
        ["step 3 loss 0.51234", "step 17 loss -1.5e-05"],
        ["loss 0.5", "loss 0.25", "loss 4"],
        ["loss 0.5 val_loss 0.4", "loss 0.3 val_loss 0.2"],
        ["Epoch  1 | loss: 0.5 | acc 25%", "Epoch 12 | loss: 0.4 | acc 30%"],
        ["{'loss': 0.5, 'epoch': 1.0}", "{'loss': 0.25, 'epoch': 2.0}"],
    ],
)
def test_lines_of_two_processes_that_ran_together_are_read_as_if_apart(lines):
    assert len(found("\n".join(lines))["loss"]) == len(lines)
    assert found("".join(lines) + "\n" * len(lines)) == found("\n".join(lines))


def test_the_best_value_so_far_never_takes_the_plain_name():
    assert found("Max accuracy: 80.0%\n") == {"max_accuracy": [(0, 80)]}


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("Accuracy of the network on the 10000 test images: 53 %", {"accuracy": 53}),
        ("Accuracy on the validation set: 0.5", {"accuracy": 0.5}),
        ("Computing the loss on rank: 3", {}),
        ("Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.3", {}),
    ],
)
def test_a_name_may_be_parted_from_its_value_by_the_data_that_it_is_for(line, values):
    assert found(line) == {name: [(0, value)] for name, value in values.items()}


def test_bars_line_up_a_row_with_empty_cells():
    rows = "| epoch | loss | val_acc |\n| 1 | 0.5 | 0.8 |\n| eval |  | 0.9 |\n"
    assert found(rows) == {"loss": [(1, 0.5)], "val_acc": [(1, 0.8), (1, 0.9)]}
