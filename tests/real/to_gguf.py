"""Converts SmolLM2's safetensors to a Q8_0 GGUF file, with no PyTorch. Usage: to_gguf.py MODEL_DIR OUT.gguf"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

Q8 = gguf.GGMLQuantizationType.Q8_0
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def add_vocabulary(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    special = {token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_add_bos_token(False)
    writer.add_token_types([CONTROL_TOKEN if index in special else NORMAL_TOKEN for index in range(len(tokens))])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def add_tensors(writer, source, config):
    raw = (source / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, entry in json.loads(raw[8:start]).items():
        if name == "__metadata__":
            continue
        assert entry["dtype"] == "BF16"
        halves = np.frombuffer(raw, "<u2", np.prod(entry["shape"]), start + entry["data_offsets"][0])
        tensor = (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
        if heads := head_counts.get(name.split(".")[-2]):  # GGUF interleaves rotary pairs
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 2:
            writer.add_tensor(gguf_name, gguf.quantize(tensor, Q8), raw_dtype=Q8)
        else:
            writer.add_tensor(gguf_name, tensor)


if __name__ == "__main__":
    source, writer = Path(sys.argv[1]), gguf.GGUFWriter(sys.argv[2], "llama")
    config = json.loads((source / "config.json").read_text())
    add_shape(writer, config)
    add_vocabulary(writer, source)
    add_tensors(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
