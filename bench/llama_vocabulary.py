"""llama.cpp's tokenizer, through the C functions of its shared library."""

import ctypes
from pathlib import Path

ROLES = ["bos", "eos", "eot", "sep", "pad", "mask", "fim_pre", "fim_suf", "fim_mid", "fim_pad", "fim_rep", "fim_sep"]
IGNORE_LOG = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(lambda *_: None)


class ModelParams(ctypes.Structure):
    """Room for any version's llama_model_params, whose fields move between releases."""

    _fields_ = [("words", ctypes.c_uint64 * 32)]

    def ask_for_vocabulary_only(self) -> None:
        # `vocab_only` is the first of the closing flags. Some of those are on, and the pointers before them are null.
        flags = next(index for index in range(6, 32) if self.words[index] != 0)
        self.words[flags] |= 1


class LlamaVocabulary:
    def __init__(self, library: Path, file: Path) -> None:
        self.llama = ctypes.CDLL(str(library))
        self.llama.llama_log_set(IGNORE_LOG, None)
        self.llama.llama_model_default_params.restype = ModelParams
        self.llama.llama_model_load_from_file.restype = ctypes.c_void_p
        self.llama.llama_model_get_vocab.restype = ctypes.c_void_p
        self.llama.llama_vocab_is_eog.restype = ctypes.c_bool
        self.llama.llama_vocab_get_text.restype = ctypes.c_char_p
        params = self.llama.llama_model_default_params()
        params.ask_for_vocabulary_only()
        self.model = ctypes.c_void_p(self.llama.llama_model_load_from_file(bytes(file), params))
        if not self.model:
            raise SystemExit(f"llama.cpp cannot load {file}")
        self.handle = ctypes.c_void_p(self.llama.llama_model_get_vocab(self.model))
        self.tokens = range(self.llama.llama_vocab_n_tokens(self.handle))

    def close(self) -> None:
        self.llama.llama_model_free(self.model)

    def roles(self) -> list[int]:
        return [getattr(self.llama, f"llama_vocab_{role}")(self.handle) for role in ROLES]

    def stop_set(self) -> list[int]:
        return [token for token in self.tokens if self.llama.llama_vocab_is_eog(self.handle, token)]

    def encode(self, text: bytes, add_special: bool, parse_special: bool) -> memoryview:
        room = 6 * len(text) + 8
        ids = (ctypes.c_int32 * room)()
        count = self.llama.llama_tokenize(self.handle, text, len(text), ids, room, add_special, parse_special)
        return memoryview(ids).cast("B").cast("i")[:count]

    def decode(self, ids: list[int], with_markers: bool) -> bytes:
        text = ctypes.create_string_buffer(1 << 16)
        array = (ctypes.c_int32 * len(ids))(*ids)
        size = self.llama.llama_detokenize(self.handle, array, len(ids), text, len(text), False, with_markers)
        return ctypes.string_at(text, size)
