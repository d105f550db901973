"""Stages of image and video backbones, and of image generators."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.sweep.blocks.block import Block, Sizes, block, chain


@block
def inverted_residual(s: Sizes) -> Block:
    c, wide = s.channels, s.channels * s.one(2, 3)
    grow = nn.Sequential(s.conv(c, wide, 1), s.conv(wide, wide, s.one(3, 5), groups=wide))
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), s.conv(wide, 5, 1), nn.Conv2d(5, wide, 1), nn.Hardsigmoid())
    shrink = nn.Conv2d(wide, c, 1)
    return Block(lambda x: x + shrink((t := grow(x)) * gate(t)), [s.image()], grow, gate, shrink)


@block
def channel_shuffle(s: Sizes) -> Block:
    branch = s.conv(s.channels, s.channels, groups=s.one(1, s.channels))

    def forward(x):
        kept, changed = x.chunk(2, 1)
        joined = torch.cat([kept, branch(changed)], 1)
        n, c, h, w = joined.shape
        return joined.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)

    return Block(forward, [s.image(2 * s.channels)], branch)


@block
def ghost(s: Sizes) -> Block:
    c, gate = s.channels, nn.Conv2d(s.channels, s.channels, (1, 5), padding=(0, 2), groups=s.channels)
    cheap = s.conv(c, c, groups=c)

    def forward(x):
        weights = functional.interpolate(gate(functional.avg_pool2d(x, 2)).sigmoid(), x.shape[-2:])
        return torch.cat([x * weights, cheap(x)], 1)[:, : 2 * c - 1]

    return Block(forward, [s.image()], gate, cheap)


@block
def stem(s: Sizes) -> Block:
    first, pool = s.conv(3, s.channels, s.one(3, 7), 2), nn.MaxPool2d(3, 2, s.one(0, 1), ceil_mode=s.one(True, False))
    mean, deviation = torch.rand(1, 3, 1, 1), torch.rand(1, 3, 1, 1) + 0.5
    pixels = torch.randint(0, 256, (s.batch, s.height * 2, s.width * 2, 3)).to(s.one(torch.uint8, torch.float32))
    order = s.one(lambda x: x, lambda x: x.flip(1), lambda x: x[:, [2, 1, 0]])
    return Block(
        lambda x: pool(first((order(x.permute(0, 3, 1, 2).float()) / 255 - mean) / deviation)), [pixels], first
    )


@block
def same_padding(s: Sizes) -> Block:
    c, pad = s.channels, nn.ZeroPad2d(s.one((0, 1, 0, 1), (1, 2, 1, 2), (0, 1, 1, 1)))
    pool = s.one(nn.MaxPool2d(3, 2), nn.AvgPool2d(2, 2, ceil_mode=True, count_include_pad=False), nn.MaxPool2d(2, 1))
    return chain(s.image(scale=2), pad, nn.Conv2d(c, c, 3, 2, groups=s.one(1, c)), nn.ReLU6(), pad, pool)


@block
def inception(s: Sizes) -> Block:
    c = s.channels
    strips = nn.Sequential(nn.Conv2d(c, 6, (1, 7), padding=(0, 3)), nn.ReLU(), nn.Conv2d(6, 7, (7, 1), padding=(3, 0)))
    pooled = nn.Sequential(nn.AvgPool2d(3, 1, 1, count_include_pad=s.one(True, False)), s.conv(c, 5, 1))
    return Block(lambda x: torch.cat([strips(x), pooled(x), x], 1), [s.image()], strips, pooled)


@block
def classifier(s: Sizes) -> Block:
    features, linear = s.conv(s.channels, 20, 1), nn.Linear(20, s.one(2, 10, 101))
    pool = s.one(lambda x: x.mean((2, 3)), lambda x: x.clamp(min=1e-6).pow(3).mean((2, 3)).pow(1 / 3))
    finish = s.one(lambda x: x.softmax(1), lambda x: x.topk(2), lambda x: functional.normalize(x), lambda x: x.max(1))
    return Block(lambda x: finish(linear(pool(features(x)))), [s.image()], features, linear)


@block
def convnext(s: Sizes) -> Block:
    c = s.channels
    mix = nn.Conv2d(c, c, 7, padding=3, groups=c)
    mlp = nn.Sequential(nn.LayerNorm(c), nn.Linear(c, 2 * c), nn.GELU(s.one("none", "tanh")), nn.Linear(2 * c, c))

    def forward(x):
        t = mlp(mix(x).permute(0, 2, 3, 1))
        energy = t.norm(dim=(1, 2), keepdim=True)
        return x + (t * energy / (energy.mean(-1, keepdim=True) + 1e-6)).permute(0, 3, 1, 2)

    return Block(forward, [s.image()], mix, mlp)


@block
def channel_norm(s: Sizes) -> Block:
    first, last, gain = s.conv(s.channels, 12), nn.Conv2d(12, 9, 2, 2), torch.rand(12)

    def forward(x):
        centred = (t := first(x)) - t.mean(1, keepdim=True)
        return last(gain[:, None, None] * centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6))

    return Block(forward, [s.image()], first, last)


@block
def spatial_gate(s: Sizes) -> Block:
    across, along = nn.Conv2d(2, 1, 7, padding=3), nn.Conv1d(1, 1, 3, padding=1, bias=False)

    def forward(x):
        peaks = functional.adaptive_max_pool2d(x, 1).squeeze(-1).transpose(1, 2)
        x = x * along(peaks).transpose(1, 2).unsqueeze(-1).sigmoid().expand_as(x)
        return x * across(torch.cat([x.mean(1, keepdim=True), x.max(1, keepdim=True)[0]], 1)).sigmoid()

    return Block(forward, [s.image()], across, along)


@block
def coordinate_attention(s: Sizes) -> Block:
    mix = s.conv(s.channels, s.channels, 1)

    def forward(x):
        strips = torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).permute(0, 1, 3, 2)], 2)
        rows, columns = mix(strips).sigmoid().split([s.height, s.width], 2)
        return x * rows * columns.permute(0, 1, 3, 2)

    return Block(forward, [s.image()], mix)


@block
def split_attention(s: Sizes) -> Block:
    c = s.channels
    both, choose = s.conv(2 * c, 2 * c, groups=2), nn.Conv2d(c, 2 * c, 1)

    def forward(x):
        parts = both(x).reshape(-1, 2, c, s.height, s.width)
        weights = choose(parts.sum(1).mean((2, 3), keepdim=True)).reshape(-1, 2, c, 1, 1).softmax(1)
        return (parts * weights).sum(1)

    return Block(forward, [s.image(2 * c)], both, choose)


@block
def linear_attention(s: Sizes) -> Block:
    project = nn.Conv2d(s.channels, 36, 1)

    def forward(x):
        q, k, v = project(x).reshape(x.shape[0], 3, 12, -1).split(4, 2)
        mixed = functional.pad(v, (0, 0, 0, 1), value=1) @ k.relu().transpose(-1, -2) @ (q.relu() + 0.1)
        return (mixed[:, :, :-1] / (mixed[:, :, -1:] + 1e-3)).reshape(-1, 12, s.height, s.width)

    return Block(forward, [s.image()], project)


@block
def shifted_windows(s: Sizes) -> Block:
    c, project = s.channels, nn.Linear(s.channels, s.channels)

    def forward(x):
        x = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 0, -s.width % 4, 0, -s.height % 4)).roll((-2, -2), (1, 2))
        n, h, w, _ = x.shape
        t = x.reshape(n, h // 4, 4, w // 4, 4, c).transpose(2, 3).reshape(-1, 16, c)
        t = (project(t) @ t.transpose(1, 2)).softmax(-1) @ t
        return t.view(n, h // 4, w // 4, 4, 4, c).transpose(2, 3).reshape(n, h, w, c)[:, : s.height, : s.width]

    return Block(forward, [s.image()], project)


@block
def focus(s: Sizes) -> Block:
    mix, pool = s.conv(12, s.channels), nn.MaxPool2d(5, 1, 2)

    def forward(x):
        t = mix(torch.cat([x[..., row::2, column::2] for row in (0, 1) for column in (0, 1)], 1))
        return torch.cat([t, once := pool(t), pool(once)], 1)

    return Block(forward, [s.image(3, 2)], mix)


@block
def temporal_shift(s: Sizes) -> Block:
    mix = s.conv(s.channels, 8)

    def forward(x):
        shifted = torch.zeros_like(x)
        shifted[:, :-1, :1], shifted[:, 1:, 1:2], shifted[:, :, 2:] = x[:, 1:, :1], x[:, :-1, 1:2], x[:, :, 2:]
        return mix(shifted.flatten(0, 1))

    return Block(forward, [torch.randn(s.batch, 4, s.channels, s.height, s.width)], mix)


@block
def video_stage(s: Sizes) -> Block:
    c = s.channels
    spatial = nn.Conv3d(3, c, (1, 3, 3), (1, 2, 2), (0, 1, 1))
    temporal = nn.Conv3d(c, c, (3, 1, 1), padding=(1, 0, 0), groups=s.one(1, c))
    pool = s.one(nn.AdaptiveAvgPool3d(1), nn.MaxPool3d((1, 2, 2)), nn.AvgPool3d(2))
    clip = torch.randn(s.batch, 3, 4, s.height, s.width)
    return chain(clip, spatial, nn.BatchNorm3d(c), s.activation(), temporal, s.activation(), pool)


@block
def super_resolution(s: Sizes) -> Block:
    scale, mode = s.one(2, 3), s.one("nearest", "bilinear", "bicubic")
    body = nn.Sequential(
        nn.Conv2d(3, s.channels, 3, padding=1),
        nn.PReLU(s.channels),
        nn.Conv2d(s.channels, 3 * scale**2, 3, padding=1),
        nn.PixelShuffle(scale),
    )
    return Block(lambda x: (body(x) + functional.interpolate(x, None, scale, mode)).clamp(0, 1), [s.image(3)], body)


@block
def style_transfer(s: Sizes) -> Block:
    c, pad = s.channels, s.one(nn.ReflectionPad2d, nn.ReplicationPad2d)(1)
    norm = nn.InstanceNorm2d(c, affine=s.one(True, False))
    return chain(
        s.image(3), pad, nn.Conv2d(3, c, 3, 2), norm, nn.ReLU(), nn.ConvTranspose2d(c, 3, 3, 2, 1, 1), nn.Tanh()
    )


@block
def adaptive_norm(s: Sizes) -> Block:
    style, mix = nn.Linear(10, 2 * s.channels), s.conv(s.channels, 6)

    def forward(x, code):
        gain, shift = style(code)[..., None, None].chunk(2, 1)
        return mix((x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 1e-5) * (1 + gain) + shift)

    return Block(forward, [s.image(), torch.randn(s.batch, 10)], style, mix)


@block
def diffusion_step(s: Sizes) -> Block:
    groups = s.one(1, 2, 4)
    c = groups * s.one(3, 4, 8)
    body, embed = nn.Sequential(nn.GroupNorm(groups, c), nn.SiLU(), nn.Conv2d(c, c, 3, padding=1)), nn.Linear(16, c)

    def forward(x, step):
        angles = step[:, None].float() * torch.exp(-torch.arange(8) / 2)[None]
        return x + body(x) + embed(torch.cat([angles.sin(), angles.cos()], -1))[:, :, None, None]

    return Block(forward, [s.image(c), torch.randint(0, 50, (s.batch,))], body, embed)


@block
def blur_pool(s: Sizes) -> Block:
    c, taps = s.channels, torch.tensor([1.0, 2, 1])
    blur, mix = (taps[:, None] * taps / 16).expand(c, 1, 3, 3).contiguous(), s.conv(4 * c, 7, 1)

    def forward(x):
        soft = functional.conv2d(functional.pad(x, (1, 1, 1, 1), "reflect"), blur, stride=2, groups=c)
        return soft, mix(functional.pixel_unshuffle(x, 2))

    return Block(forward, [s.image(scale=2)], mix)
