"""What to train and how. The defaults suit a few hundred thousand tokens on a CPU."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from hunch import Error, Model

TOP_K = 32  # of the teacher's tokens at each position


@dataclass(frozen=True)
class Design:
    """The shape of a drafter."""

    taps: tuple[int, ...] = ()  # target layers whose outputs it reads, from 0; by default three
    layers: int = 1
    heads: int = 0  # by default as many as fill the target's width, up to 16
    kv_heads: int = 0  # by default as many as heads, since the values are the only way in for the features
    head_size: int = 64
    ffn: int = 1024
    block: int = 4
    sample_from_anchor: bool = True  # row j predicts the token after its position, and so row 0 is of use
    markov_rank: int = 128  # 0 gives plain DFlash, without the Markov and confidence heads
    vocabulary: int = 8192  # 0 borrows the target's whole head
    window: int = 512  # of sliding layers, the query's own position included; 0 for none
    full_layers: tuple[int, ...] = ()  # that do not slide
    causal: bool = True  # inside the block, which lets training leave out later rows
    rope_theta: float = 1e6
    eps: float = 1e-6

    @property
    def first_row(self) -> int:
        """The first row that predicts a token."""
        return 0 if self.sample_from_anchor else 1

    def slides(self, layer: int) -> bool:
        return self.window > 0 and layer not in self.full_layers

    def fitted_to(self, target: Model) -> "Design":
        """With the defaults that depend on the target filled in, and checked."""
        heads = self.heads or max(1, min(16, target.width // self.head_size))
        design = replace(
            self,
            taps=tuple(sorted(self.taps)) or _default_taps(target.layers),
            heads=heads,
            kv_heads=self.kv_heads or heads,
            # llama.cpp reads row 0 only from a drafter that has a Markov head.
            sample_from_anchor=self.sample_from_anchor and self.markov_rank > 0,
            vocabulary=self.vocabulary if self.vocabulary < target.vocabulary_size else 0,
        )
        for holds, complaint in [
            (all(0 <= tap < target.layers for tap in design.taps), f"taps must lie in 0..{target.layers - 1}"),
            (len(set(design.taps)) == len(design.taps), "taps must differ"),
            (design.heads % design.kv_heads == 0, "--kv-heads must divide --heads"),
            (design.head_size % 8 == 0, "--head-size must be a multiple of 8"),
            (design.markov_rank <= target.width, f"--markov-rank must be at most {target.width}"),
            (design.window == 0 or design.window > design.block, "--window must be 0 or longer than the block"),
            (all(0 <= each < design.layers for each in design.full_layers), "--full-layers names a missing layer"),
        ]:
            if not holds:
                raise Error("invalid_argument", complaint)
        return design


def _default_taps(layers: int) -> tuple[int, ...]:
    """An early layer tells a position's token, a late one the token after it, and one between what lies further on.

    llama.cpp taps the inputs of layers, so it cannot read the output of the last.
    """
    latest = max(layers - 2, 0)
    return tuple(sorted({min(1, latest), min(round(0.7 * layers), latest), latest}))


@dataclass(frozen=True)
class Recipe:
    """How a drafter is fitted."""

    optimizer: str = "soap"
    learning_rate: float = 2e-3
    weight_decay: float = 0.1
    dropout: float = 0.1  # of the fused features
    batch: int = 768  # anchors in each step of each process
    row_decay: float = 0.5  # the weight of each row against the one before
    hard_share: float = 0.25  # of the label that is the actual token; the rest is the teacher's distribution
    scored_tokens: int = 2048  # of the draft vocabulary in each step
    wired_heads: bool = True  # attention starts out looking at the latest position and at the anchor's earlier uses
    seed: int = 0


@dataclass(frozen=True)
class Job:
    model: str
    corpus: Path
    output: Path
    design: Design = field(default_factory=Design)
    recipe: Recipe = field(default_factory=Recipe)
    # Training ends at the first of its limits.
    epochs: float = 6
    steps: int | None = None  # in place of the epochs
    minutes: float | None = None
    validations: int = 6
    restart: bool = False
    features: Path | None = None  # the cache
    matrix_type: str = "q8_0"
    device: str | None = None
    precision: str | None = None  # of a step's products; by default bf16 where the device has instructions for it
    threads: int = 0
