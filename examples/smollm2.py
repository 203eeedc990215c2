"""Run a language model's prompt and one decode step in BF16, as it is and pruned to 0.5.

python examples/smollm2.py build/smollm2
"""

import argparse
from copy import deepcopy
from pathlib import Path

import torch
from tabulate import tabulate
from torch.nn.utils import prune
from transformers import AutoModelForCausalLM, AutoTokenizer

import dstc

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = "model.layers.15"
PROMPT = "The capital of Germany is Berlin, and the capital of its neighbour France is"
TEXT = """\
Most of the numbers in a trained network can be zero. Pruning removes the small weights, and the \
rectifier after each layer removes the negative activations. A product with a zero changes \
nothing, yet an ordinary processor computes it all the same. Skipping such work sounds easy, but \
the zeros fall in no regular pattern, and those of the activations differ with every input."""


def prune_blocks(model, sparsity):
    """In the model itself, so that its activations and its output are a pruned model's."""
    for module in model.model.layers.modules():
        if isinstance(module, torch.nn.Linear):
            prune.remove(prune.l1_unstructured(module, "weight", sparsity), "weight")


def steps(model, tokens):
    """The model's arguments for the prompt, and for the token that follows it."""
    prompt = {"input_ids": tokens, "logits_to_keep": 1}
    cache = dict(model(**prompt))  # its key differs between versions of transformers
    following = cache.pop("logits").argmax(-1)
    return {"prompt": prompt, "decode": {"input_ids": following, **cache}}


def speed(model, arguments, folder):
    """One block on the accelerator's RTL, and the whole model on the core's cycle model."""
    dstc.record_layers(model, deepcopy(arguments), folder / "block", only=[BLOCK])
    block = dstc.run(folder / "block", top="accelerator", progress=True)
    recording = dstc.record_layers(model, deepcopy(arguments), folder / "model")
    whole = dstc.run(folder / "model", backend="model", progress=True)
    print(f"{folder}: {recording.share:.1%} of the model recorded; the block on {block.config}")
    tokens = arguments["input_ids"].numel()
    return {
        "tokens": tokens,
        "block: cycles a token": f"{block.cycles / tokens:,.0f}",
        "bytes a token": f"{sum(block.traffic.values()) / tokens:,.0f}",
        "speedup": f"{block.speedup:.2f}x",
        "loading": f"{block.breakdown['loading'] / block.cycles:.0%}",
        "whole model: cycles a token": f"{whole.cycles / tokens:,.0f}",
        "its speedup": f"{whole.speedup:.2f}x",
    }


def quality(model, tokenizer, tokens):
    """What PyTorch makes of the model."""
    text = tokenizer(TEXT, return_tensors="pt").input_ids
    written = model.generate(tokens, max_new_tokens=12, do_sample=False)[0, tokens.numel() :]
    return {
        "perplexity": f"{model(text, labels=text).loss.exp():,.0f}",
        "the prompt goes on": f"`{tokenizer.decode(written)!r}`",
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description="Print docs/evidence/language_model.md's tables.")
    parser.add_argument("folder", type=Path, help="for the layer files, about 750 MB")
    folder = parser.parse_args().folder
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    tokens = tokenizer(PROMPT, return_tensors="pt").input_ids
    speeds, qualities = [], []
    for weights, sparsity in ("as is", 0), ("pruned", 0.5):
        if sparsity:
            prune_blocks(model, sparsity)
        qualities.append({"weights": weights, **quality(model, tokenizer, tokens)})
        for step, arguments in steps(model, tokens).items():
            figures = speed(model, arguments, folder / f"{step}_{sparsity}")
            speeds.append({"weights": weights, "step": step, **figures})
    for rows in speeds, qualities:
        print(f"\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}")


if __name__ == "__main__":
    main()
