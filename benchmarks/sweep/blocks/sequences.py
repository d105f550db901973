"""Text encoders and decoders, audio front ends, speech models and vocoders."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.sweep.blocks.block import Block, Sizes, block, chain


def lengths_of(s: Sizes) -> torch.Tensor:
    return torch.randint(2, s.steps + 1, (s.batch,))


def waveform(s: Sizes) -> torch.Tensor:
    return torch.randn(s.batch, s.one(160, 250, 401))


@block
def encoder_layer(s: Sizes) -> Block:
    layer = nn.TransformerEncoderLayer(24, s.one(2, 3), 40, batch_first=True, norm_first=s.one(True, False))

    def forward(x, lengths):
        return layer(x, src_key_padding_mask=torch.arange(s.steps) >= lengths[:, None])

    return Block(forward, [s.tokens(24), lengths_of(s)], layer)


@block
def causal_attention(s: Sizes) -> Block:
    project, fused, fill = nn.Linear(s.channels, 54), s.one(True, False), s.one(float("-inf"), -1e4)

    def forward(x):
        q, k, v = project(x).view(-1, s.steps, 3, 3, 6).permute(2, 0, 3, 1, 4).unbind(0)
        if fused:
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        scores = (q @ k.transpose(-2, -1) * 0.4).masked_fill(torch.ones(s.steps, s.steps).tril() == 0, fill)
        return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)

    return Block(forward, [s.tokens(s.channels)], project)


@block
def cached_step(s: Sizes) -> Block:
    project, interleaved = nn.Linear(s.channels, 48), s.one(True, False)

    def rotated(x, angles):
        if interleaved:
            turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
            angles = angles.repeat_interleave(2, -1)
        else:
            turned, angles = torch.cat([-x[..., 4:], x[..., :4]], -1), torch.cat([angles, angles], -1)
        return x * angles.cos() + turned * angles.sin()

    def forward(x, past, position):
        heads = rotated(
            project(x).view(-1, 1, 6, 8).transpose(1, 2), position.view(-1, 1, 1, 1) * 0.3 ** torch.arange(4)
        )
        keys = torch.cat([past, heads[:, 4:]], 2)
        shared = keys[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)
        return (heads[:, :4] @ shared.transpose(2, 3)).softmax(-1) @ shared, keys

    inputs = [torch.randn(s.batch, 1, s.channels), torch.randn(s.batch, 2, s.steps, 8), lengths_of(s)]
    return Block(forward, inputs, project)


@block
def gated_mlp(s: Sizes) -> Block:
    up, down, gain = nn.Linear(s.channels, 44, bias=False), nn.Linear(22, s.channels), torch.rand(s.channels)

    def forward(x):
        gate, value = up(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * gain).chunk(2, -1)
        return (x + down(functional.silu(gate) * value))[:, -1]

    return Block(forward, [s.tokens(s.channels)], up, down)


@block
def sentence_embedding(s: Sizes) -> Block:
    words, places, norm = nn.Embedding(50, s.channels), nn.Embedding(30, s.channels), nn.LayerNorm(s.channels)

    def forward(ids):
        real = ids.ne(0).long()
        states = norm(words(ids) + places(real.cumsum(1) * real))
        weights = real.unsqueeze(-1).expand(states.size()).float()
        return functional.normalize((states * weights).sum(1) / weights.sum(1).clamp(min=1e-9))

    return Block(forward, [torch.randint(0, 9, (s.batch, s.steps))], words, places, norm)


@block
def experts(s: Sizes) -> Block:
    router, layers = nn.Linear(s.channels, 4), nn.Linear(s.channels, 24)

    def forward(x):
        best, index = router(x).topk(2)
        weights = torch.zeros(x.shape[0], s.steps, 4).scatter(2, index, best.softmax(-1))
        return (layers(x).unflatten(2, (4, 6)) * weights[..., None]).sum(2)

    return Block(forward, [s.tokens(s.channels)], router, layers)


@block
def relative_positions(s: Sizes) -> Block:
    project, table = nn.Linear(s.channels, 2 * s.steps - 1), nn.Embedding(7, 1)

    def forward(x):
        skewed = functional.pad(project(x), (1, 0)).view(-1, 2 * s.steps, s.steps)[:, 1:]
        offsets = (torch.arange(s.steps)[None] - torch.arange(s.steps)[:, None]).clamp(-3, 3) + 3
        return (skewed.reshape(-1, s.steps, 2 * s.steps - 1)[..., : s.steps] + table(offsets)[..., 0]).softmax(-1) @ x

    return Block(forward, [s.tokens(s.channels)], project, table)


@block
def class_token(s: Sizes) -> Block:
    patches, token, norm = nn.Conv2d(3, 20, 4, 4), torch.randn(1, 1, 20), nn.LayerNorm(20)
    attention = nn.MultiheadAttention(20, 2, batch_first=True)

    def forward(x):
        t = norm(torch.cat([token.expand(x.shape[0], -1, -1), patches(x).flatten(2).transpose(1, 2)], 1))
        return attention(t, t, t)[0][:, 0]

    return Block(forward, [s.image(3)], patches, norm, attention)


@block
def text_line(s: Sizes) -> Block:
    features, both_ways = nn.Sequential(s.conv(1, s.channels), nn.MaxPool2d(2, (2, 1), (0, 1))), s.one(True, False)
    reader = s.one(nn.LSTM, nn.GRU)(s.channels, 10, s.one(1, 2), bidirectional=both_ways)
    letters = nn.Linear(10 + 10 * both_ways, 37)

    def forward(x):
        return letters(reader(features(x).mean(2).permute(2, 0, 1))[0]).log_softmax(2)

    return Block(forward, [s.image(1)], features, reader, letters)


@block
def streaming_state(s: Sizes) -> Block:
    cell, whole = s.one(nn.GRU, nn.RNN, nn.GRUCell, nn.LSTM), s.one(True, False)
    layer = cell(s.channels, 12)

    def forward(x, state):
        if cell is nn.GRUCell:
            return layer(x[:, 0], state)
        given = (state[None], state[None].tanh()) if cell is nn.LSTM else state[None]
        every, last = layer(x.transpose(0, 1), given)
        last = last[0] if cell is nn.LSTM else last
        return (every, last) if whole else last[-1]

    return Block(forward, [s.tokens(s.channels), torch.randn(s.batch, 12)], layer)


@block
def log_mel(s: Sizes) -> Block:
    basis, bank = torch.randn(34, 1, 32), torch.rand(17, s.one(10, 13))

    def forward(x):
        x = torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)
        real, imaginary = functional.conv1d(functional.pad(x[:, None], (16, 16), "reflect"), basis, stride=10).chunk(
            2, 1
        )
        mel = ((real**2 + imaginary**2).transpose(1, 2) @ bank).clamp(min=1e-10).log10()
        return (torch.maximum(mel, mel.max() - 8) + 4) / 4

    return Block(forward, [waveform(s)])


@block
def framed_features(s: Sizes) -> Block:
    window, project = torch.hann_window(25), nn.Linear(25, s.channels)

    def forward(x):
        frames = x.unfold(1, 25, 20)
        energy = torch.log1p(project((frames - frames.mean(2, keepdim=True)) * window).abs())
        return (energy - energy.mean(1, keepdim=True)) / energy.var(1, keepdim=True).add(1e-5).sqrt()

    return Block(forward, [waveform(s)], project)


@block
def raw_audio(s: Sizes) -> Block:
    c, pool = s.channels, s.one(nn.MaxPool1d(3), nn.AvgPool1d(2), nn.AvgPool1d(3, 2, 1), nn.AdaptiveAvgPool1d(1))
    norm = s.one(nn.GroupNorm(c, c), nn.GroupNorm(1, c), nn.BatchNorm1d(c))
    return chain(waveform(s)[:, None], nn.Conv1d(1, c, 10, 5), norm, s.activation(), nn.Conv1d(c, 9, 3, 2), pool)


@block
def conformer_convolution(s: Sizes) -> Block:
    c, kernel = s.channels, s.one(7, 15, 31)
    body = nn.Sequential(
        nn.Conv1d(c, 2 * c, 1), nn.GLU(1), nn.Conv1d(c, c, kernel, padding=kernel // 2, groups=c), nn.BatchNorm1d(c)
    )

    def forward(x, lengths):
        padding = (torch.arange(s.steps) >= lengths[:, None])[:, None]
        return x + functional.silu(body(x.transpose(1, 2).masked_fill(padding, 0))).transpose(1, 2)

    return Block(forward, [s.tokens(c), lengths_of(s)], body)


@block
def causal_convolution(s: Sizes) -> Block:
    c, dilation = s.channels, s.one(1, 2, 4)
    layer = nn.Conv1d(c, 2 * c, 3, dilation=dilation)

    def forward(x, cache):
        joined = torch.cat([cache, x.transpose(1, 2)], 2)
        value, gate = layer(joined).split(c, 1)
        return value.tanh() * gate.sigmoid(), joined[:, :, -2 * dilation :]

    return Block(forward, [s.tokens(c), torch.randn(s.batch, c, 2 * dilation)], layer)


@block
def vocoder(s: Sizes) -> Block:
    stride, alpha = s.one(2, 4, 5), torch.rand(1, 6, 1) + 0.5
    up, last = nn.ConvTranspose1d(s.channels, 6, 2 * stride, stride, stride // 2), nn.Conv1d(6, 1, 7, padding=3)

    def forward(x):
        t = up(functional.leaky_relu(x.transpose(1, 2), 0.1))
        return last(t + (alpha * t).sin().pow(2) / alpha).tanh().squeeze(1)

    return Block(forward, [s.tokens(s.channels)], up, last)


@block
def durations(s: Sizes) -> Block:
    predict, mode = nn.Linear(s.channels, 1), s.one("nearest", "linear")

    def forward(x):
        ends = predict(x).exp().ceil().cumsum(1)
        reached = (torch.arange(30) < ends).float()
        path = reached - functional.pad(reached, (0, 0, 1, 0))[:, :-1]
        return functional.interpolate(x.transpose(1, 2) @ path, scale_factor=2, mode=mode).flip(1)

    return Block(forward, [s.tokens(s.channels)], predict)


@block
def spectral_mask(s: Sizes) -> Block:
    down = nn.Sequential(nn.ConstantPad2d((1, 1, 1, 0), 0), nn.Conv2d(2, s.channels, (2, 3), (1, 2)), nn.PReLU())
    up = nn.ConvTranspose2d(s.channels, 2, (2, 3), (1, 2), (0, 1), (0, 1 - s.width % 2))

    def forward(x):
        mask = up(down(x))[:, :, :-1]
        real, imaginary = x[:, 0] * mask[:, 0] - x[:, 1] * mask[:, 1], x[:, 0] * mask[:, 1] + x[:, 1] * mask[:, 0]
        return torch.stack([(real**2 + imaginary**2 + 1e-8) ** 0.15, torch.atan2(imaginary, real)], -1)

    return Block(forward, [s.image(2)], down, up)


@block
def codebook(s: Sizes) -> Block:
    codes = nn.Embedding(20, s.channels)

    def forward(x):
        index = (x.pow(2).sum(-1, keepdim=True) - 2 * x @ codes.weight.t() + codes.weight.pow(2).sum(1)).argmin(-1)
        return index, x - codes(index), (x.tanh() * 3).round()

    return Block(forward, [s.tokens(s.channels)], codes)


@block
def transducer_join(s: Sizes) -> Block:
    words, join = nn.Embedding(12, s.channels), nn.Linear(s.channels, 12)

    def forward(x, ids):
        scores = join((x[:, :, None] + words(ids)[:, None]).tanh()).log_softmax(-1)
        return scores.logsumexp(1), scores.argmax(-1) != 0

    return Block(forward, [s.tokens(s.channels), torch.randint(0, 12, (s.batch, 2))], words, join)
