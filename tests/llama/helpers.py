"""llama.cpp's server, whose cache we did not write, on a tiny model."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import gguf
import httpx
import numpy as np

IDLE_S = 4
_WIDTH, _HIDDEN, _HEADS, _CONTEXT = 64, 128, 2, 16384


def write_model(path):
    """One layer of random weights, with a token for each byte."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(_CONTEXT)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_HIDDEN)
    writer.add_block_count(1)
    writer.add_head_count(_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(kinds)

    shapes = dict.fromkeys(("token_embd", "output"), (len(tokens), _WIDTH))
    shapes |= {f"blk.0.attn_{part}": (_WIDTH, _WIDTH) for part in ("q", "k", "v", "output")}
    shapes |= {f"blk.0.ffn_{part}": (_HIDDEN, _WIDTH) for part in ("gate", "up")}
    shapes |= {"blk.0.ffn_down": (_WIDTH, _HIDDEN)}
    shapes |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (_WIDTH,))
    generator = np.random.default_rng(0)
    weights = {name: generator.normal(0, 0.1, shape) for name, shape in shapes.items()}
    # The server cannot send half a character, so the model may only choose among letters.
    weights["token_embd"][:, 0], weights["output_norm"][0] = 10, 1
    weights["output"][3 + ord("a") : 3 + ord("z"), 0] = 10
    for name, values in weights.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, folder):
    """Run a server until it answers on `port`, and give its URL."""
    url, log = f"http://127.0.0.1:{port}", folder / f"{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not _is_healthy(url):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield url
    finally:
        process.terminate()
        process.wait()


def _is_healthy(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def llama_server(folder):
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH: install llama.cpp from conda-forge"
    write_model(folder / "tiny.gguf")
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --offline --chat-template chatml --threads 1"
    options += (
        f" --model tiny.gguf --alias tiny --ctx-size {_CONTEXT} --sleep-idle-seconds {IDLE_S}"
    )
    return serving([program, *options.split()], port, folder)
