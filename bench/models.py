"""Whole layers and models, swapped and stock, timed in turn in one process.

    python bench/models.py [--device cuda] [grouped dense mixture training decoding invariance]

Weights are random, in real models' configurations. A CPU divides their widths, and the numbers of
tokens, by --shrink. Each figure is a speed over stock's: by the clock, and on a card also under
CUDA graphs. Stock is the fastest of Transformers' ways to run experts. Results are checked first.
"""

import argparse
import copy
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tilemma.torch
import tilemma.transformers
import torch
import transformers
from torch import Tensor
from turns import await_quiet

Calls = dict[str, Callable[[], Any]]

# The number of experts, the model's width, and an expert's.
EXPERTS = {
    "Qwen3-30B-A3B": (128, 2048, 768),
    "gpt-oss-20b": (32, 2880, 2880),
    "Mixtral-8x7B": (8, 4096, 14336),
    "DeepSeek-V3": (256, 7168, 2048),
}
# The family, the width, the heads of queries and of keys, their length, and other fields.
MODELS = {
    "Qwen2-7B": ("qwen2", 3584, 28, 4, 128, {"intermediate_size": 18944}),
    "Qwen3-30B-A3B": ("qwen3_moe", 2048, 32, 4, 128, {"moe_intermediate_size": 768}),
    "small Llama": ("llama", 1024, 16, 4, 64, {"intermediate_size": 4096}),
}
NARROW = ["int8", "fp8", "mxfp4", "int4"]


def distance(found: Tensor, expected: Tensor) -> float:
    """The median row's, since a rounding may send a few tokens to other experts."""
    rows = (found.float() - expected).norm(dim=-1) / expected.float().norm(dim=-1)
    return float(rows.median())


def time_calls(calls: Calls, rounds: int, length: float = 0.02) -> dict[str, list[float]]:
    """Each call's seconds in each round. One thread has its own clock, which others do not move."""
    is_alone = torch.get_num_threads() == 1 and not torch.cuda.is_initialized()
    clock = time.thread_time if is_alone else time.perf_counter

    def sample(call: Callable[[], Any], count: int) -> float:
        start = clock()
        for _ in range(count):
            call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (clock() - start) / count

    counts = {x: int(length / min(sample(call, 1) for _ in "ab")) + 1 for x, call in calls.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if not torch.cuda.is_initialized():
                await_quiet()
            times[name].append(sample(call, counts[name]))
    return times


def captured(call: Callable[[], Any]) -> Callable[[], Any]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()
    with torch.cuda.graph(graph, stream=stream):
        call()
    return graph.replay


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.device = options, torch.device(options.device)
        self.dtype, self.is_card = getattr(torch, options.dtype), self.device.type == "cuda"
        self.shrink = options.shrink or (1 if self.is_card else 8)

    def width(self, extent: int) -> int:
        return extent if self.shrink == 1 else max(extent // self.shrink // 32, 1) * 32

    def tokens(self, *counts: int) -> list[int]:
        return list(dict.fromkeys(max(x // self.shrink, 1) for x in counts))

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, dtype=self.dtype)

    def compare(self, title: str, calls: Calls, graphs: bool = True) -> dict[str, float]:
        """Prints a row for each way to time, and returns the last row's ratios."""
        ways = {"clock": calls}
        if self.is_card and graphs:  # Transformers' eager experts wait for the card
            ways["graph"] = {x: captured(call) for x, call in calls.items() if x != "stock eager"}
        for way, own in ways.items():
            times = time_calls(own, self.options.rounds)
            stock = min((times.pop(x) for x in own if x.startswith("stock")), key=statistics.median)
            ratios = {
                name: statistics.median(x / y for x, y in zip(stock, seconds, strict=True))
                for name, seconds in times.items()
            }
            figures = "".join(f"  {name} {ratio:.2f}" for name, ratio in ratios.items())
            print(f"{title:50}{way}  stock {1e3 * statistics.median(stock):8.3f} ms{figures}")
        return ratios

    def model(self, name: str, layers: int, shrinks: bool = True, **fields: Any) -> Any:
        family, width, heads, key_heads, head, sizes = MODELS[name]
        scale, divisor = (self.width, min(self.shrink, key_heads)) if shrinks else (int, 1)
        own = {"hidden_size": scale(width), **{key: scale(x) for key, x in sizes.items()}}
        own |= {
            "num_attention_heads": heads // divisor,
            "num_key_value_heads": key_heads // divisor,
        }
        own |= {"head_dim": head, "num_hidden_layers": layers, "vocab_size": 1024}
        config = transformers.AutoConfig.for_model(family, **own | fields)
        with self.device:
            return transformers.AutoModelForCausalLM.from_config(config, dtype=self.dtype).eval()

    def routings(self, experts: int, rows: int) -> list[Tensor]:
        """Uneven ones. Few rows take several in turn, so that no cache holds their experts."""
        shares = torch.randn(16 if rows <= experts else 1, experts).exp()
        counts = [x.bincount(minlength=experts) for x in shares.multinomial(rows, replacement=True)]
        return [x.cumsum(0).to(self.device, torch.int32) for x in counts]

    def stack(self, name: str, count: int, n: int, k: int) -> Iterator[tuple[str, float]]:
        def run(product: Any, routings: list[Tensor]) -> Tensor:
            return [product(ends) for ends in routings][-1]

        def ours(a: Tensor, b: Any, ends: Tensor) -> Tensor:
            return tilemma.torch.matmul(a, b, offsets=ends)

        b = self.random(count, n, k).mT
        narrow = {x: tilemma.quantize(b, x) for x in ("mxfp4", "int4")}
        for rows in self.tokens(8, 64, 512, 4096, 32768):
            a, routings = self.random(rows, k), self.routings(count, rows)
            calls: Calls = {"stock": partial(run, partial(torch._grouped_mm, a, b), routings)}
            for form, own in ({"plain": b} | (narrow if rows <= 16 * count else {})).items():
                calls[form] = partial(run, partial(ours, a, own), routings)
            self.check(calls)
            title = f"{name}: {len(routings)} x {rows} rows, {count}x{n}x{k}"
            yield from self.compare(title, calls).items()

    def grouped(self) -> None:
        ratios = defaultdict(list)
        for name, (count, width, inner) in EXPERTS.items():
            width, inner, count = (
                self.width(width),
                self.width(inner),
                min(count, 256 // self.shrink),
            )
            for n, k in [(2 * inner, width), (width, inner)]:
                for form, ratio in self.stack(name, count, n, k):
                    ratios[form].append(ratio)
        for form, own in ratios.items():
            print(
                f"grouped, {form}: mean {statistics.geometric_mean(own):.2f}, worst {min(own):.2f}"
            )

    def variants(self, stock: Any, formats: list[str], is_mixture: bool) -> dict[str, Any]:
        def swapped(*policy: str, **options: Any) -> Any:
            return tilemma.torch.swap_linear(copy.deepcopy(stock), *policy, **options)

        models = {"swapped": swapped(), "fused": swapped(fuse=True)}
        models |= {x: swapped(weights=x) for x in formats}
        models |= {f"{x}+fuse": swapped(weights=x, fuse=True) for x in formats[-1:]}
        if self.is_card and formats:
            try:
                models["fp8+quantize_a"] = swapped("quantize_a=fp8", weights="fp8")
            except tilemma.Error as error:
                print(f"quantize_a=fp8 is refused: {error}")
        for way in ("eager", "batched_mm") if is_mixture else ():
            models[f"stock {way}"] = copy.deepcopy(stock)
            models[f"stock {way}"].set_experts_implementation(way)
        return {"stock": stock, **models}

    def check(self, calls: Calls) -> None:
        expected = calls["stock"]()
        for name, call in calls.items():
            is_narrow = name.split("+")[0] in NARROW
            assert distance(call(), expected) < (0.6 if is_narrow else 0.05), name

    def layers(self, name: str, counts: list[int], **fields: Any) -> None:
        def run(model: Any, x: Tensor, angles: Any) -> Tensor:
            for layer in model.model.layers:
                x = layer(x, position_embeddings=angles)
            return x

        stock = self.model(name, self.options.layers, **fields)
        models = self.variants(stock, NARROW, bool(fields))
        for count in counts:
            x = self.random(1, count, stock.config.hidden_size)
            angles = stock.model.rotary_emb(x, torch.arange(count, device=self.device)[None])
            calls: Calls = {key: partial(run, own, x, angles) for key, own in models.items()}
            if count > 16:  # it copies an expert for each token
                calls.pop("stock batched_mm", None)
            self.check(calls)
            self.compare(f"{name}'s layers: {count} tokens", calls)

    def dense(self) -> None:
        self.layers("Qwen2-7B", self.tokens(1, 48, 300, 3000))

    def mixture(self) -> None:
        self.layers("Qwen3-30B-A3B", self.tokens(1, 3000), num_experts=128, num_experts_per_tok=8)

    def training(self) -> None:
        def step(model: Any) -> Tensor:
            model.zero_grad(set_to_none=False)
            model(tokens, labels=tokens, use_cache=False).loss.backward()
            return model.model.layers[0].mlp.up_proj.weight.grad

        tokens = torch.randint(1024, (8, *self.tokens(512)), device=self.device)
        models = self.variants(self.model("small Llama", 8).train(), [], False)
        calls: Calls = {name: partial(step, own) for name, own in models.items()}
        with torch.enable_grad():
            self.check(calls)
            self.compare(f"small Llama: a step on {tokens.numel()} tokens", calls, graphs=False)

    def decoder(self, model: Any, prompt: Tensor) -> Callable[[], Tensor]:
        """Each call decodes eight tokens after the prompt."""
        cache = model(prompt).past_key_values

        def decode() -> Tensor:
            logits = [model(x, past_key_values=cache).logits for x in prompt[:, :8].split(1, 1)]
            cache.crop(-8)
            return torch.cat(logits, 1)

        return decode

    def decoding(self) -> None:
        prompt = torch.randint(1024, (1, 32), device=self.device)
        for width, inner, count, chosen in [
            (256, 128, 16, 4),
            (512, 256, 32, 4),
            (1024, 512, 32, 8),
        ]:
            sizes = {"hidden_size": width, "moe_intermediate_size": inner, "head_dim": 64}
            sizes |= {"num_attention_heads": width // 64, "num_experts": count}
            stock = self.model("Qwen3-30B-A3B", 4, False, num_experts_per_tok=chosen, **sizes)
            models = self.variants(stock, ["mxfp4"], True)
            calls = {name: self.decoder(own, prompt) for name, own in models.items()}
            self.check(calls)
            title = f"8 tokens: {chosen} of {count} experts, {width}x{inner}"
            self.compare(title, calls, graphs=False)

    def invariance(self) -> None:
        name, policy = self.options.model, "batch_invariant=on"
        load = partial(tilemma.transformers.load, name, dtype=self.dtype)
        models = {
            "stock": transformers.AutoModelForCausalLM.from_pretrained(name, dtype=self.dtype),
            "swapped": load(),
            "layers": tilemma.torch.swap_linear(load(), policy),
            "invariant": load(policy=policy),
        }
        text = transformers.AutoTokenizer.from_pretrained(name)(__doc__ * 8, return_tensors="pt")
        prompt = text.input_ids[:, :512].to(self.device)
        decoders = {
            x: self.decoder(own.to(self.device), prompt[:, :128]) for x, own in models.items()
        }
        self.check(decoders)
        self.compare("decoding 8 tokens after 128", decoders, graphs=False)
        calls: Calls = {x: partial(own, prompt, logits_to_keep=1) for x, own in models.items()}
        self.compare(f"a prompt of {prompt.shape[1]} tokens", calls, graphs=False)


def main() -> None:
    tables = ["grouped", "dense", "mixture", "training", "decoding", "invariance"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; by default, all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--shrink", type=int, help="by default 8 on a CPU, and 1 on a card")
    parser.add_argument("--threads", type=int, help="on a CPU")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for invariance"
    )
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"there is no table {min(unknown)}")
    if options.threads:
        torch.set_num_threads(options.threads)
        tilemma.set_num_threads(options.threads)
    transformers.logging.disable_progress_bar()
    torch.manual_seed(options.seed)
    with torch.no_grad():
        for table in options.tables or tables:
            getattr(Bench(options), table)()


if __name__ == "__main__":
    main()
