"""The tiny model with another chat template."""

import gguf

START = 256


def edited(tiny, path, template, adds_bos=False):
    reader = gguf.GGUFReader(tiny)
    writer = gguf.GGUFWriter(path, "llama")
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name not in ("general.architecture", "tokenizer.chat_template"):
            is_merges = name == "tokenizer.ggml.merges"  # the package cannot write an empty array
            writer.add_key_value(name, ["\u0100 \u0100"] if is_merges else field.contents(), *field.types)
    writer.add_chat_template(template)
    if adds_bos:
        writer.add_bos_token_id(START)
        writer.add_add_bos_token(True)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
