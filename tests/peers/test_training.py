"""Logits, every gradient and twenty optimizer steps, against a float64 PyTorch model built from stock layers."""

import itertools
import os
import subprocess
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

STEPS, RATE, CLIP = 20, 0.003, 0.5
VARIANTS = list(
    itertools.product(
        ["parallel", "sequential", "neox"], ["rotary", "sinusoidal", "learned", "none"], ["attention", "gru"]
    )
)
VARIANTS += [(block, "rotary", mixer) for block in ("parallel", "sequential") for mixer in ("lstm", "linear", "mamba")]
VARIANTS += [("neox", "none", "linear")]


def angles(length, size):
    return torch.outer(torch.arange(length).double(), 10000.0 ** -(torch.arange(0, size, 2).double() / size))


def rotate(x):
    turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles(*x.shape[-2:]))
    return torch.cat((turned.real, turned.imag), -1)


def ngram_row(before, n, rows):
    key, mask = 0, 2**64 - 1
    for token in before[::-1][:n]:
        key = (key + (token + 1) * 0x9E3779B97F4A7C15) & mask
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 & mask
        key = (key ^ key >> 27) * 0x94D049BB133111EB & mask
        key ^= key >> 31
    return (key >> 32) * rows >> 32


def match_row(before, most):
    for n in range(most, 0, -1):
        for end in range(len(before) - 1, n - 1, -1):
            if before[end - n : end] == before[-n:]:
                return before[end] * most + n - 1
    return -1


def look_up(table, tokens, row_of):
    rows = torch.tensor([[row_of(line[: t + 1]) for t in range(len(line))] for line in tokens.tolist()])
    return table[rows] * (rows >= 0)[..., None]


def is_table(name):
    return name.endswith(("-grams", ".matches"))


class Reference:
    def __init__(self, weights, variant, layers, heads, window, options):
        self.w, self.layers, self.heads, self.window, self.options = weights, layers, heads, window, options
        self.block, self.pos, self.mixer = variant

    def norm(self, x, name):
        norm = F.rms_norm if self.options.get("norm") == "rms" else F.layer_norm
        x = norm(x, x.shape[-1:], self.w[f"{name}.gain"][0], eps=1e-5) + self.w.get(f"{name}.bias", 0)
        taps = self.w.get(name.replace("norm", "conv"))
        if taps is None:
            return x
        return x + F.conv1d(F.pad(x.mT, (len(taps) - 1, 0)), taps.flip(0).T[:, None], groups=x.shape[-1]).mT

    def ffn(self, x, layer):
        activation = self.options.get("activation")
        if activation == "swiglu":
            both = x @ torch.cat((self.w[f"{layer}.up.weight"], self.w[f"{layer}.gate.weight"])).T
            up, gate = (both + self.w.get(f"{layer}.up.bias", 0)).chunk(2, -1)
            return self.linear(up * F.silu(gate), f"{layer}.down")
        up = self.linear(x, f"{layer}.up")
        return self.linear(
            F.relu(up) ** 2 if activation == "relu2" else F.gelu(up, approximate="tanh"), f"{layer}.down"
        )

    def linear(self, x, name):
        return x @ self.w[f"{name}.weight"].T + self.w.get(f"{name}.bias", 0)

    def stacked(self, layer, *parts):
        return torch.cat([self.w[f"{layer}.{part}.weight"] for part in parts])

    def mamba(self, x, layer):
        width = x.shape[-1]
        size = width // self.heads
        config = Mamba2Config(
            hidden_size=width,
            num_heads=2 * self.heads,
            head_dim=size,
            state_size=size,
            n_groups=1,
            use_bias=True,
            chunk_size=32,
        )
        parameters = {
            "in_proj.weight": self.stacked(layer, "z", "x", "b", "c", "dt"),
            "in_proj.bias": self.w[f"{layer}.in.bias"][0],
            "conv1d.weight": self.w[f"{layer}.mamba.conv"].flip(0).T[:, None],
            "conv1d.bias": self.w[f"{layer}.mamba.conv.bias"][0],
            "dt_bias": self.w[f"{layer}.mamba.dt.bias"][0],
            "A_log": self.w[f"{layer}.mamba.a_log"][0],
            "D": self.w[f"{layer}.mamba.d"][0],
            "norm.weight": self.w[f"{layer}.mamba.norm.gain"][0],
            "out_proj.weight": torch.eye(2 * width).double(),
            "out_proj.bias": torch.zeros(2 * width).double(),
        }
        return torch.func.functional_call(Mamba2Mixer(config, 0).double(), parameters, x)

    def mix(self, x, layer):
        _, length, width = x.shape
        if self.mixer == "mamba":
            return self.mamba(x, layer)
        lstm = self.mixer == "lstm"
        weight = self.stacked(
            layer, *(("input_gate", "forget_gate", "fresh", "output_gate") if lstm else ("query", "key", "value"))
        )
        bias = self.w.get(f"{layer}.{'gates' if lstm else 'qkv'}.bias", torch.zeros(1, len(weight)).double())[0]
        if self.mixer in ("gru", "lstm"):
            parameters = {
                "weight_ih_l0": weight,
                "bias_ih_l0": bias,
                "weight_hh_l0": self.w[f"{layer}.recurrent.weight"],
                "bias_hh_l0": self.w[f"{layer}.recurrent.bias"][0],
            }
            network = (torch.nn.LSTM if lstm else torch.nn.GRU)(width, width, batch_first=True).double()
            return torch.func.functional_call(network, parameters, x)[0]
        size = width // self.heads
        keys = size * self.options.get("kv_heads", self.heads)
        parts = F.linear(x, weight, bias).split((width, keys, keys), -1)
        q, k, v = (part.unflatten(-1, (-1, size)).transpose(1, 2) for part in parts)
        if self.mixer == "linear":
            q, k = F.elu(q) + 1, F.elu(k) + 1
            scores = rotate(q) @ rotate(k).mT if self.pos == "rotary" else q @ k.mT
            return (scores.tril() @ v / (q @ k.mT).tril().sum(-1, keepdim=True)).transpose(1, 2).flatten(2)
        if self.pos == "rotary":
            turned = int(size * self.options.get("rotary_share", 1))
            q, k = (torch.cat((rotate(part[..., :turned]), part[..., turned:]), -1) for part in (q, k))
        visible = torch.ones(length, length, dtype=torch.bool).tril().triu(1 - (self.window or length))
        return F.scaled_dot_product_attention(q, k, v, visible, enable_gqa=True).transpose(1, 2).flatten(2)

    def __call__(self, tokens):
        x = self.w["embedding.tokens"][tokens]
        for n in range(2, self.options.get("ngrams", 1) + 1):
            table = self.w[f"embedding.{n}-grams"]
            x = x + look_up(table, tokens, partial(ngram_row, n=n, rows=len(table)))
        if "match" in self.options:
            x = x + look_up(self.w["embedding.matches"], tokens, partial(match_row, most=self.options["match"]))
        if self.pos == "learned":
            x = x + self.w["embedding.positions"]
        if self.pos == "sinusoidal":
            angle = angles(*x.shape[-2:])
            x = x + 0.1 * torch.cat((angle.cos(), angle.sin()), -1)
        for layer in (f"layer.{n}" for n in range(self.layers)):
            middle = x + self.linear(self.mix(self.norm(x, f"{layer}.norm"), layer), f"{layer}.out")
            norm = "norm" if self.block == "parallel" else "ffn_norm"
            read = middle if self.block == "sequential" else x
            x = middle + (self.ffn(self.norm(read, f"{layer}.{norm}"), layer) if self.options.get("ffn", 1) else 0)
        head = self.w["final.head" if self.options.get("head") == "untied" else "embedding.tokens"]
        top = self.norm(x, "final.norm")
        logits = top @ head.T + self.w.get("final.head.bias", 0)
        most = self.options.get("match", 0)
        rows = [[match_row(s[: t + 1], most) for t in range(len(s))] for s in tokens.tolist()]
        self.pointed = F.one_hot(torch.tensor(rows).clamp(min=0) // max(1, most), len(head)) > 0
        self.pointed &= (torch.arange(len(head)) > 0) & bool(self.options.get("pointer"))
        return torch.where(self.pointed, torch.logaddexp(logits, 2 * top[..., :1]), logits)


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon orthogonalises in bf16, too coarse to compare with; this acts on the singular values."""

    def __init__(self, matrices):
        super().__init__(matrices, {"lr": RATE})

    @torch.no_grad()
    def step(self):
        rate = self.param_groups[0]["lr"]
        for w in self.param_groups[0]["params"]:
            momentum = self.state[w]["momentum"] = 0.9 * self.state[w].get("momentum", 0) + w.grad
            u, s, v = torch.linalg.svd(w.grad + 0.9 * momentum, full_matrices=False)
            s = s / (s.norm() + 1e-7)
            for _ in range(5):
                s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
            w -= rate * (0.1 * w + max(1, w.shape[0] / w.shape[1]) ** 0.5 * (u * s) @ v)


class RowRule(torch.optim.Optimizer):
    def __init__(self, tables):
        super().__init__(tables, {"lr": 0.1})

    @torch.no_grad()
    def step(self):
        for w in self.param_groups[0]["params"]:
            seen = w.grad.any(1)
            square = self.state[w].setdefault("square", torch.zeros_like(w[:, :1]))
            square[seen] = 0.95 * square[seen] + w.grad[seen].square().mean(1, keepdim=True)
            w[seen] -= self.param_groups[0]["lr"] * w.grad[seen] / square[seen].sqrt()


def optimizers_for(weights, optimizer):
    for_muon = [w for name, w in weights.items() if optimizer == "muon" and name.endswith(".weight")]
    rest = [w for w in weights.values() if not any(w is other for other in for_muon)]
    groups = [{"params": [w], "weight_decay": 0.1 if len(w) > 1 else 0} for w in rest]
    if "final.head" in weights:
        groups[0].update(lr=25 * RATE, weight_decay=0.1 / 25)
    adamw = torch.optim.AdamW(groups, lr=RATE * (0.4 if for_muon else 1), betas=(0.9, 0.95))
    return [adamw, Muon(for_muon)] if for_muon else [adamw]


def compare(
    tmp_path, variant, layers=2, heads=3, width=24, context=11, batch=7, window=0, optimizer="adamw", **options
):
    path, negatives = tmp_path / "dump.safetensors", options.pop("negatives", 0)
    switches = "BLOCK={} POS={} MIXER={}".format(*variant)
    shape = f"{layers=} {heads=} {width=} {context=} {window=} " + " ".join(f"{k}={v}" for k, v in options.items())
    recipe = f"{batch=} optimizer={optimizer} {negatives=}"
    subprocess.run([os.environ["DUMP"], path, switches, shape, recipe], check=True)
    ours = {name: tensor.double() for name, tensor in load_file(path).items()}
    weights = {n.removeprefix("first."): t.clone().requires_grad_() for n, t in ours.items() if n.startswith("first.")}
    model = Reference(weights, variant, layers, heads, window, options)
    biases = {name.split(".", 2)[-1] for name in weights if name.endswith("bias")}
    assert bool({"qkv.bias", "gates.bias", "in.bias"} & biases) == (options.get("bias", "all") == "all")
    assert ("head.bias" in {name.split(".", 1)[1] for name in weights}) == (options.get("bias") == "ffn")
    assert bool(biases) == (options.get("bias") != "none")
    tables = [w for name, w in weights.items() if is_table(name)]
    dense = {name: w for name, w in weights.items() if not is_table(name)}
    optimizers = optimizers_for(dense, optimizer) + ([RowRule(tables)] if tables else [])
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda n: min(1, (n + 1) / (STEPS / 10), 2 - 2 * n / STEPS))
        for o in optimizers
    ]
    for step in range(STEPS):
        logits = model(ours["tokens"][step].long().view(batch, context)).flatten(0, 1)
        targets = ours["targets"][step].long()
        loss = F.cross_entropy(logits, targets)
        if negatives:  # the loss that is logged has no correction at the target
            drawn, pointed = ours["drawn"][step] > 0, model.pointed.flatten(0, 1)
            is_target = F.one_hot(targets, len(drawn)) > 0
            assert 0 < drawn.count_nonzero() < len(drawn)
            corrected = torch.where(pointed, logits, logits - ours["chances"].log())
            corrected = corrected.masked_fill(~(drawn | pointed.any(0) | is_target.any(0)), -torch.inf)
            F.cross_entropy(corrected, targets).backward()
            loss = F.cross_entropy(torch.where(is_target, logits, corrected), targets)
        else:
            loss.backward()
        assert abs(loss.item() - ours["losses"][0, step]) < 1e-5
        if step == 0:
            assert (logits - ours["logits"]).abs().max() < 2e-5
            for name, w in dense.items():
                assert (w.grad - ours[f"gradient.{name}"]).abs().max() < 2e-5 * w.grad.abs().max(), name
        torch.nn.utils.clip_grad_norm_(dense.values(), CLIP)
        for each in (*optimizers, *schedules):
            each.step()
        for each in optimizers:
            each.zero_grad()
    for name, w in weights.items():
        error, moved = w.detach() - ours[f"last.{name}"], w.detach() - ours[f"first.{name}"]
        if name.endswith("qkv.bias") and variant[2] == "attention" and variant[1] != "rotary":
            error[0, width : 2 * width] = (
                0  # softmax ignores a key bias: its gradient is rounding, which AdamW scales up
            )
        assert error.norm() < 1e-3 * moved.norm(), name


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
def test_every_variant(tmp_path, variant):
    compare(tmp_path, variant)


@pytest.mark.parametrize("window", [0, 70])
def test_long_context(tmp_path, window):
    compare(tmp_path, VARIANTS[0], layers=1, context=600, batch=1, window=window)


OPTIONS = [
    {"norm": "rms", "activation": "swiglu", "bias": "none", "kv_heads": 1, "head": "untied"},
    {"activation": "relu2", "bias": "ffn", "rotary_share": 0.5},
    {"norm": "rms", "activation": "swiglu", "heads": 4, "kv_heads": 2},
    {"ffn": 0},
    {"conv": 4},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("block", ["parallel", "sequential", "neox"])
def test_shape_options(tmp_path, block, options):
    compare(tmp_path, (block, "rotary", "attention"), **options)


@pytest.mark.parametrize("mixer", ["linear", "mamba"])
def test_several_chunks(tmp_path, mixer):
    compare(tmp_path, ("parallel", "rotary", mixer), layers=1, context=200, batch=2)


def test_tables(tmp_path):
    compare(tmp_path, VARIANTS[0], context=80, batch=3, ngrams=3, ngram_rows=97, match=2)


def test_muon(tmp_path):
    compare(tmp_path, VARIANTS[0], optimizer="muon")


@pytest.mark.parametrize("head", ["tied", "untied"])
def test_sampled_softmax(tmp_path, head):
    compare(tmp_path, VARIANTS[0], batch=2, head=head, negatives=8)


@pytest.mark.parametrize("negatives", [0, 8])
def test_pointer(tmp_path, negatives):
    compare(tmp_path, VARIANTS[0], context=20, batch=2, match=2, pointer=1, negatives=negatives)
