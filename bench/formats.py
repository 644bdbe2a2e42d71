"""A language model's size, perplexity and speed on the CPU, in each format of weights.

    python bench/formats.py TEXT_FILE [--model NAME] [--threads N] [--only FORMAT ...]

Tilemma quantises its own formats while loading. NF4 comes from bitsandbytes, and GGUF's types from
the gguf package, a layer at a time. Those that it cannot write need llama.cpp's llama-quantize on
the path. Embeddings and the tied head stay in bf16 throughout.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import tilemma
import tilemma.torch
import torch
import transformers
from gguf_writer import write_gguf
from tilemma.transformers import load

OWN = ["bf16", "fp8", "int8", "mxfp4", "nvfp4", "int4"]
GGUF = ["Q8_0", "Q5_0", "Q4_0"]
LLAMA_CPP = ["Q6_K", "Q5_K_M", "Q4_K_M", "IQ4_NL"]
POLICIES = ["", "quantize_a=int8"]
WINDOW, WINDOWS, NEW_TOKENS, ROUNDS = 512, 4, 24, 3


def open_model(name: str, format: str, folder: Path) -> Any:
    if format in OWN:
        return load(name, weights=None if format == "bf16" else format, dtype=torch.bfloat16)
    stock = transformers.AutoModelForCausalLM.from_pretrained
    if format in GGUF:
        path = folder / "model.gguf"
        write_gguf(stock(name), path, lambda key: format if "_proj" in key else "F32")
        return load(path, dtype=torch.bfloat16)
    if format in LLAMA_CPP:
        whole, path = folder / "whole.gguf", folder / "model.gguf"
        write_gguf(stock(name), whole, lambda key: "F32")
        keeping = ["--token-embedding-type", "f32", "--output-tensor-type", "f32"]
        subprocess.run(
            ["llama-quantize", *keeping, whole, path, format], check=True, capture_output=True
        )
        return load(path, dtype=torch.bfloat16)
    settings = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    stock(name, quantization_config=settings).save_pretrained(folder)
    return load(folder, dtype=torch.bfloat16)


def perplexity(model: Any, windows: torch.Tensor) -> float:
    losses = [model(window[None], labels=window[None]).loss for window in windows]
    return float(torch.stack(losses).mean().exp())


def tokens_a_second(model: Any, prompt: torch.Tensor) -> float:
    """Decode after the prompt, and take the median step."""
    steps = []
    for _ in range(ROUNDS):
        result = model(prompt[None], use_cache=True)
        for _ in range(NEW_TOKENS):
            start = time.perf_counter()
            token = result.logits[:, -1:].argmax(-1)
            result = model(token, past_key_values=result.past_key_values)
            steps.append(time.perf_counter() - start)
    return 1 / statistics.median(steps)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[*OWN, "nf4", *GGUF, *LLAMA_CPP])
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    tilemma.set_num_threads(options.threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(options.text.read_text())["input_ids"])
    if len(tokens) < WINDOW * WINDOWS:
        parser.error(f"the text has {len(tokens)} tokens, and needs {WINDOW * WINDOWS}")
    windows = tokens[: WINDOW * WINDOWS].view(WINDOWS, WINDOW)
    stock = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    print("format, layers' MB, and for each policy: perplexity, tokens/s, times stock's speed")
    print(f"stock bf16: perplexity {perplexity(stock, windows):.2f}")
    for format in options.only:
        with tempfile.TemporaryDirectory() as folder:
            model = open_model(options.model, format, Path(folder))
            size = sum(x.bytes for x in tilemma.torch.report(model) if x.name != "lm_head")
            cells = [format, f"{size / 1e6:.1f}"]
            for policy in POLICIES:
                tilemma.torch.swap_linear(model, policy)
                own, peer = (tokens_a_second(each, tokens[:32]) for each in (model, stock))
                cells += [f"{perplexity(model, windows):.2f}", f"{own:.1f}", f"{own / peer:.2f}"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
