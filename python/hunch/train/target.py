"""What a drafter takes from its target's file."""

import numpy as np
import torch
from torch import Tensor

import gguf
from hunch import Error, Model


class Target:
    def __init__(self, model: Model) -> None:
        self.model = model
        model._native.check_weights()  # The reader below checks nothing.
        reader = gguf.GGUFReader(model.path)
        tensors = {tensor.name: tensor for tensor in reader.tensors}
        self.embedding = _floats(tensors["token_embd.weight"])  # [vocabulary, width]
        self.head = _floats(tensors["output.weight"]) if "output.weight" in tensors else self.embedding
        self.tokenizer = {
            key: gguf.GGUFValue(field.contents(), field.types[0], field.types[1] if len(field.types) > 1 else None)
            for key, field in reader.fields.items()
            if key.startswith("tokenizer.")
        }
        self.is_converted = "hunch.converter_version" in reader.fields
        if model._native.has_changed():
            raise Error("io", f"{model.path} has changed since it was opened; run the command again")

    def mask_token(self, frequencies: Tensor) -> int:
        """The tokenizer's own, or else a token that is next to never an anchor, and a control token if one is rare."""
        if own := self.tokenizer.get(gguf.Keys.Tokenizer.MASK_ID):
            return int(own.value)
        is_plain = torch.ones(len(frequencies), dtype=torch.bool)
        if types := self.tokenizer.get(gguf.Keys.Tokenizer.TOKEN_TYPE):
            is_plain = torch.tensor(types.value) != int(gguf.TokenType.CONTROL)
        return int((frequencies + is_plain * frequencies.mean()).argmin())


def _floats(tensor: gguf.ReaderTensor) -> Tensor:
    try:
        return torch.from_numpy(np.array(gguf.dequantize(tensor.data, tensor.tensor_type), np.float32))
    except NotImplementedError:
        raise Error("unsupported", f"the trainer cannot read {tensor.name} as {tensor.tensor_type.name}") from None
