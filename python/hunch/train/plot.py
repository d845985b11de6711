from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from hunch.train.checkpoint import Record
from hunch.train.files import replacing


def write_plot(path: Path, history: Sequence[Record]) -> None:
    steps = [record.step for record in history]
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    loss, acceptance = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    loss.plot(steps, [record.training_loss for record in history], "o-", label="training, since the point before")
    loss.plot(steps, [record.held_out.loss for record in history], "o-", label="held out")
    loss.set(title="Loss", xlabel="step", ylabel="nats")
    loss.legend()
    acceptance.plot(steps, [record.held_out.tokens_a_pass for record in history], "o-", color="C1")
    acceptance.set(title="Acceptance of a greedy chain, held out", xlabel="step", ylabel="tokens a pass")
    for axes in (loss, acceptance):
        axes.grid(alpha=0.3)
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=120)
