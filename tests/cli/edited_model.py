"""Copies of the tiny model with another chat template or vocabulary."""

import gguf

START = 256


def with_markers(tiny, path, markers, **switches):
    """Some unused bytes become markers. Each switch names a method of gguf.GGUFWriter, and gives its argument."""
    reader, writer = gguf.GGUFReader(tiny), gguf.GGUFWriter(path, "llama")
    replaced = ["tokenizer.chat_template"] if "add_chat_template" in switches else []
    for name, field in reader.fields.items():
        if name.startswith("GGUF.") or name in ("general.architecture", *replaced):
            continue
        value = field.contents()
        if name == "tokenizer.ggml.tokens":
            value[1 : 1 + len(markers)] = markers
        if name == "tokenizer.ggml.merges":
            value = ["\u0100 \u0100"]  # the package cannot write an empty array
        writer.add_key_value(name, value, *field.types)
    for name, value in switches.items():
        getattr(writer, name)(value)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def edited(tiny, path, template, adds_bos=False):
    start = {"add_bos_token_id": START, "add_add_bos_token": True} if adds_bos else {}
    return with_markers(tiny, path, [], add_chat_template=template, **start)
