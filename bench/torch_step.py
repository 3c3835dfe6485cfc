"""The peer: the fastest PyTorch training step that a careful user would write.

For each line of input, a number of seconds, it takes steps for that long and prints one line of JSON.

usage: torch_step.py LAYERS,HEADS,WIDTH,CONTEXT,BATCH,VOCAB eager|compile|eager-bf16|compile-bf16 [MIXER|tuning]
"""

import json
import resource
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(rotate(q, cos, sin), rotate(k, cos, sin), v, is_causal=True)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = self.qkv(x).view(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed: Tensor = self.out(self.attend(q, k, v, cos, sin).transpose(1, 2).reshape(x.shape))
        return mixed


class LinearAttention(Attention):
    """The quadratic form."""

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k = F.elu(q) + 1, F.elu(k) + 1
        scores = (rotate(q, cos, sin) @ rotate(k, cos, sin).mT).tril()
        return scores @ v / (q * k.cumsum(-2)).sum(-1, keepdim=True)


class Lstm(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.lstm, self.out = nn.LSTM(width, width, batch_first=True), nn.Linear(width, width)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        mixed: Tensor = self.out(self.lstm(x)[0])
        return mixed


class Mamba(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        from transformers.models.mamba2.configuration_mamba2 import Mamba2Config
        from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer

        super().__init__()
        size = width // heads
        sizes = {"hidden_size": width, "num_heads": 2 * heads, "head_dim": size, "state_size": size}
        self.mixer = Mamba2Mixer(Mamba2Config.from_dict(sizes | {"n_groups": 1, "chunk_size": 32}), 0)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        mixed: Tensor = self.mixer(x)
        return mixed


MIXERS = {"attention": Attention, "linear": LinearAttention, "lstm": Lstm, "mamba": Mamba}


class Block(nn.Module):
    def __init__(self, width: int, heads: int, mixer: str) -> None:
        super().__init__()
        self.norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mixer = MIXERS[mixer](width, heads)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.mixer(self.norm(x), cos, sin)
        x = x + self.down(F.gelu(self.up(self.ffn_norm(x)), approximate="tanh"))
        return x


class Model(nn.Module):
    def __init__(self, layers: int, heads: int, width: int, context: int, vocab: int, mixer: str) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(vocab, width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, heads, mixer) for _ in range(layers))
        half = width // heads // 2
        angle = torch.arange(context)[:, None] * 10000.0 ** (-torch.arange(half) / half)
        self.register_buffer("cos", angle.cos())
        self.register_buffer("sin", angle.sin())
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return F.cross_entropy(F.linear(self.norm(x), self.embed.weight).flatten(0, 1), targets.flatten())


class Tuning(nn.Module):
    """transformers' own Llama, with SmolLM2's proportions, on chats in which a third of the tokens count."""

    def __init__(self, layers: int, heads: int, width: int, vocab: int) -> None:
        from transformers import LlamaConfig, LlamaForCausalLM

        super().__init__()
        sizes = {"hidden_size": width, "intermediate_size": width * 8 // 3, "num_hidden_layers": layers}
        all_heads = {"num_attention_heads": heads, "num_key_value_heads": heads // 3}
        config = LlamaConfig(vocab_size=vocab, tie_word_embeddings=True, use_cache=False, **sizes, **all_heads)
        self.llama = LlamaForCausalLM(config)
        self.llama.lm_head.weight.requires_grad_(False)  # as with --freeze-head

    def forward(self, tokens: Tensor, _: Tensor) -> Tensor:
        labels = tokens.where(torch.arange(tokens.shape[1]) % 36 >= 24, -100)
        loss: Tensor = self.llama(tokens, labels=labels).loss
        return loss


def main(shape: str, mode: str, mixer: str = "attention") -> None:
    layers, heads, width, context, batch, vocab = map(int, shape.split(","))
    tunes = mixer == "tuning"
    model = Tuning(layers, heads, width, vocab) if tunes else Model(layers, heads, width, context, vocab, mixer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    run = torch.compile(model) if mode.startswith("compile") else model

    def step() -> float:
        tokens = torch.randint(vocab, (batch, context + 1))
        inputs, targets = tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=mode.endswith("bf16")):
            loss = run(inputs, targets)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return time.perf_counter() - start

    for _ in range(3):
        step()
    for line in sys.stdin:
        times = [step()]
        while sum(times) < float(line):
            times.append(step())
        time.sleep(0.25)  # its threads spin for 0.2 s, which would slow whoever comes next
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"step_ms": 1e3 * statistics.median(times), "peak_mb": peak_mb}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
