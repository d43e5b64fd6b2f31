"""A small GPT and a small Llama, written for PyTorch.

test_torch_ported_models.py runs this source twice, and changes only its imports.
"""

import inspect
import math

import torch
import torch.nn.functional as F
from torch import nn

TEXT = "the quick brown fox jumps over the lazy dog. " * 8
ALPHABET = sorted(set(TEXT))
CONTEXT = 16


def encode(text):
    return torch.tensor([ALPHABET.index(letter) for letter in text], dtype=torch.long)


def decode(tokens):
    return "".join(ALPHABET[token] for token in tokens.tolist())


class SelfAttention(nn.Module):
    def __init__(self, width, heads, fused):
        super().__init__()
        self.heads, self.fused = heads, fused
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.dropout = nn.Dropout(0.0)
        self.register_buffer(
            "seen", torch.tril(torch.ones(CONTEXT, CONTEXT)).view(1, 1, CONTEXT, CONTEXT)
        )

    def forward(self, x):
        batch, length, width = x.size()
        parts = self.qkv(x).split(width, dim=2)
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        if self.fused:
            mixed = F.scaled_dot_product_attention(
                q, k, v, attn_mask=None, dropout_p=0, is_causal=True
            )
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            scores = scores.masked_fill(self.seen[:, :, :length, :length] == 0, float("-inf"))
            mixed = self.dropout(F.softmax(scores, dim=-1)) @ v
        return self.out(mixed.transpose(1, 2).contiguous().view(batch, length, width))


class GPTBlock(nn.Module):
    def __init__(self, width, heads, fused):
        super().__init__()
        self.before_attention, self.before_mlp = (
            nn.LayerNorm(width),
            nn.LayerNorm(width, bias=False),
        )
        self.attention = SelfAttention(width, heads, fused)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        x = x + self.attention(self.before_attention(x))
        return x + self.mlp(self.before_mlp(x))


class GPT(nn.Module):
    def __init__(self, width=32, heads=4, depth=2):
        super().__init__()
        self.body = nn.ModuleDict(
            {
                "tokens": nn.Embedding(len(ALPHABET), width),
                "positions": nn.Embedding(CONTEXT, width),
                "blocks": nn.ModuleList([GPTBlock(width, heads, n % 2 == 0) for n in range(depth)]),
                "norm": nn.LayerNorm(width),
            }
        )
        self.head = nn.Linear(width, len(ALPHABET), bias=False)
        self.body.tokens.weight = self.head.weight
        self.apply(self.initialise)
        for name, param in self.named_parameters():
            if name.endswith("out.weight"):
                torch.nn.init.normal_(param, mean=0.0, std=0.02 / math.sqrt(2 * depth))

    @staticmethod
    def initialise(module):
        if isinstance(module, nn.Linear | nn.Embedding):
            nn.init.trunc_normal_(module.weight, std=0.02)
        if isinstance(module, nn.Linear) and module.bias is not None:
            nn.init.zeros_(module.bias)

    def forward(self, tokens, targets=None):
        positions = torch.arange(0, tokens.size(1), dtype=torch.long, device=tokens.device)
        x = self.body.tokens(tokens) + self.body.positions(positions)
        for block in self.body.blocks:
            x = block(x)
        x = self.body.norm(x)
        if targets is None:
            return self.head(x[:, [-1], :]), None
        logits = self.head(x)
        loss = F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1), ignore_index=-1)
        return logits, loss

    @torch.no_grad()
    def generate(self, tokens, count, temperature=1.0, top_k=None, generator=None):
        for _ in range(count):
            logits, _ = self(tokens[:, -CONTEXT:])
            logits = logits[:, -1, :] / temperature
            if top_k is not None:
                best, _ = torch.topk(logits, min(top_k, logits.size(-1)))
                logits[logits < best[:, [-1]]] = -float("inf")
            following = torch.multinomial(F.softmax(logits, dim=-1), 1, generator=generator)
            tokens = torch.cat((tokens, following), dim=1)
        return tokens


class RMSNorm(nn.Module):
    def __init__(self, width, eps=1e-6):
        super().__init__()
        self.eps, self.weight = eps, nn.Parameter(torch.ones(width))

    def forward(self, x):
        wide = x.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.eps)
        return wide.type_as(x) * self.weight


def rotated(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin


class GroupedAttention(nn.Module):
    def __init__(self, width, heads, groups):
        super().__init__()
        self.size, self.repeats = width // heads, heads // groups
        self.q, self.out = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.k, self.v = (nn.Linear(width, groups * self.size, bias=False) for _ in range(2))
        for name in "keys", "values":
            self.register_buffer(name, torch.zeros(2, groups, CONTEXT, self.size), persistent=False)

    def shared(self, x):
        batch, groups, length, size = x.shape
        x = x[:, :, None].expand(batch, groups, self.repeats, length, size)
        return x.reshape(batch, groups * self.repeats, length, size)

    def forward(self, x, cos, sin, start):
        batch, length, _ = x.shape
        q, k, v = (
            f(x).unflatten(-1, (-1, self.size)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        q, k = rotated(q, cos, sin), rotated(k, cos, sin)
        if start is None:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        else:
            end = start + length
            self.keys[:batch, :, start:end], self.values[:batch, :, start:end] = k, v
            k, v = (self.shared(cache[:batch, :, :end]) for cache in (self.keys, self.values))
            future = torch.full((length, length), float("-inf"), device=x.device).triu(diagonal=1)
            future = torch.hstack([x.new_zeros(length, start), future])
            scores = torch.matmul(q, k.transpose(2, 3)) * self.size**-0.5 + future
            mixed = F.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class LlamaBlock(nn.Module):
    def __init__(self, width, heads, groups):
        super().__init__()
        self.before_attention, self.before_mlp = RMSNorm(width), nn.RMSNorm(width, eps=1e-6)
        self.attention = GroupedAttention(width, heads, groups)
        self.gate, self.up = (nn.Linear(width, 3 * width, bias=False) for _ in range(2))
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(self, x, *place):
        x = x + self.attention(self.before_attention(x), *place)
        normed = self.before_mlp(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, width=32, heads=4, groups=2, depth=2):
        super().__init__()
        self.tokens = nn.Embedding(len(ALPHABET), width)
        self.blocks = nn.ModuleList(LlamaBlock(width, heads, groups) for _ in range(depth))
        self.norm, self.head = RMSNorm(width), nn.Linear(width, len(ALPHABET), bias=False)
        size = width // heads
        speeds = 1.0 / 10000.0 ** (torch.arange(0, size, 2).float() / size)
        angles = torch.outer(torch.arange(CONTEXT, dtype=torch.float32), speeds).repeat(1, 2)
        self.cos = nn.Buffer(angles.cos(), persistent=False)
        self.sin = nn.Buffer(angles.sin(), persistent=False)

    def forward(self, tokens, targets=None, start=None):
        """With `start`, the tokens go on from that position, and the caches hold those before."""
        x, first = self.tokens(tokens), start or 0
        cos, sin = (table[first : first + tokens.shape[1]] for table in (self.cos, self.sin))
        for block in self.blocks:
            x = block(x, cos, sin, start)
        logits = self.head(self.norm(x)).float()
        return logits, None if targets is None else F.cross_entropy(logits.transpose(1, 2), targets)

    @torch.inference_mode()
    def generate(self, tokens, count, temperature=1.0, top_p=0.9, generator=None):
        start = 0
        for _ in range(count):
            logits, _ = self(tokens[:, start:], start=start)
            chances, order = torch.softmax(logits[:, -1] / temperature, -1).sort(descending=True)
            chances[chances.cumsum(dim=-1) - chances > top_p] = 0.0
            chances.div_(chances.sum(dim=-1, keepdim=True))
            picked = torch.multinomial(chances, num_samples=1, generator=generator)
            start, tokens = tokens.shape[1], torch.cat([tokens, order.gather(-1, picked)], dim=1)
        return tokens


def train(model, steps):
    params = [param for param in model.parameters() if param.requires_grad]
    groups = [
        {"params": [param for param in params if param.dim() >= 2], "weight_decay": 0.1},
        {"params": [param for param in params if param.dim() < 2], "weight_decay": 0.0},
    ]
    fused = "fused" in inspect.signature(torch.optim.AdamW).parameters
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=fused)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    data, losses = encode(TEXT), []
    model.train()
    for step in range(steps):
        starts = (torch.arange(8) * 17 + step * 7) % (len(data) - CONTEXT)
        tokens = torch.stack([data[i : i + CONTEXT] for i in starts])
        targets = torch.stack([data[i + 1 : i + 1 + CONTEXT] for i in starts])
        _, loss = model(tokens, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad(set_to_none=True)
        losses.append(loss.item())
    model.eval()
    return losses
