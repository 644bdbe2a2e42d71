"""Generates text with a language model whose linear layers are Tilemma's, beside stock PyTorch.

Needs torch and transformers. The error is the logits' RMS distance from stock PyTorch's in f32.
"""

import argparse
import copy
import statistics
import time
from dataclasses import dataclass, field
from typing import Any

import tilemma.torch
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PASSAGE = (
    "A matrix product adds up many small terms, and the order and precision of those additions "
    "decide its last bits. Graphics cards keep fewer bits inside their matrix units than most "
    "people expect, so the same model can give slightly different answers on different machines. "
    "The capital of France is Paris, the largest planet is Jupiter, and water boils at one hundred "
    "degrees. The most important thing to know about floating-point numbers is"
)


@dataclass
class Contender:
    name: str
    model: Any
    error: float = 0
    text: str = ""
    rates: list[float] = field(default_factory=list)


@torch.inference_mode()
def main() -> list[Contender]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="name or folder"
    )
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--policy", default="")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    def load(dtype: torch.dtype) -> Any:
        return AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype).to(options.device)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(PASSAGE, return_tensors="pt").to(options.device)
    # One text's error is a noisy sample, so it is measured on 16 rotations of the passage.
    texts = torch.cat([prompt.input_ids.roll(5 * turn, 1) for turn in range(16)])
    reference = load(torch.float32)(texts).logits
    stock = load(getattr(torch, options.dtype))
    swapped = tilemma.torch.swap_linear(copy.deepcopy(stock), options.policy)
    contenders = [Contender("PyTorch", stock), Contender("Tilemma", swapped)]

    for each in contenders:
        each.error = (each.model(texts).logits.float() - reference).square().mean().sqrt().item()
    for each in contenders * options.rounds:
        start = time.perf_counter()
        tokens = each.model.generate(
            **prompt, do_sample=False, min_new_tokens=options.tokens, max_new_tokens=options.tokens,
            pad_token_id=tokenizer.eos_token_id,
        )[0, -options.tokens :].tolist()  # fmt: skip
        each.rates.append(options.tokens / (time.perf_counter() - start))
        each.text = tokenizer.decode(tokens)
    for each in contenders:
        rate = statistics.median(each.rates)
        print(f"{each.name}: error {each.error:.3g}, {rate:.1f} tokens/s: {each.text!r}")
    return contenders


if __name__ == "__main__":
    main()
