"""Necks and heads for detection, segmentation, pose, depth, flow and points."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.sweep.blocks.block import Block, Sizes, block, chain


def cells(s: Sizes) -> torch.Tensor:
    """The column and row of each pixel, last."""
    rows, columns = torch.meshgrid(torch.arange(s.height), torch.arange(s.width), indexing="ij")
    return torch.stack([columns, rows], -1).float()


@block
def feature_pyramid(s: Sizes) -> Block:
    down, side, mix, mode = s.conv(s.channels, 10, 3, 2), nn.Conv2d(s.channels, 10, 1), s.conv(10, 10), s.one(0, 1)

    def forward(x):
        top = down(x)
        merged = side(x) + functional.interpolate(top, x.shape[-2:], mode=("nearest", "bilinear")[mode])
        return mix(merged), functional.max_pool2d(top, 1, 2)

    return Block(forward, [s.image()], down, side, mix)


@block
def anchor_head(s: Sizes) -> Block:
    values, anchors = s.one(6, 7, 25), torch.rand(1, 3, 1, 1, 2)
    head, in_place = nn.Conv2d(s.channels, 3 * values, 1), s.one(True, False)

    def forward(x):
        y = head(x).view(-1, 3, values, s.height, s.width).permute(0, 1, 3, 4, 2).sigmoid()
        centres, sizes = (y[..., :2] * 2 - 0.5 + cells(s)) * 8, (y[..., 2:4] * 2) ** 2 * anchors
        if in_place:
            y[..., :2], y[..., 2:4] = centres, sizes
        else:
            y = torch.cat([centres, sizes, y[..., 4:]], -1)
        return y.reshape(x.shape[0], -1, values)

    return Block(forward, [s.image()], head)


@block
def distribution_head(s: Sizes) -> Block:
    classes = s.one(1, 3, 20)
    head, expectation = nn.Conv2d(s.channels, 32 + classes, 1), nn.Conv2d(8, 1, 1, bias=False)

    def forward(x):
        bins, scores = head(x).flatten(2).split([32, classes], 1)
        n, _, count = bins.shape
        before, after = expectation(bins.view(n, 4, 8, count).transpose(2, 1).softmax(1)).view(n, 4, count).chunk(2, 1)
        points = cells(s).view(1, -1, 2).transpose(1, 2)
        return torch.cat([(points - before + points + after) / 2, before + after, scores.sigmoid()], 1)

    return Block(forward, [s.image()], head, expectation)


@block
def prior_head(s: Sizes) -> Block:
    boxes, scores = nn.Conv2d(s.channels, 8, 3, padding=1), nn.Conv2d(s.channels, 6, 3, padding=1)
    priors = torch.rand(1, s.height * s.width * 2, 4)

    def forward(x):
        offsets = boxes(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, 4)
        centres = priors[..., :2] + offsets[..., :2] * 0.1 * priors[..., 2:]
        halves = priors[..., 2:] * (offsets[..., 2:] * 0.2).exp() / 2
        classes = scores(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, 3).softmax(-1)
        return torch.cat([centres - halves, centres + halves], 2).clamp(0, 1), classes

    return Block(forward, [s.image()], boxes, scores)


@block
def best_queries(s: Sizes) -> Block:
    classes, count = s.one(3, 7), s.one(1, 5, 10)
    score, box = nn.Linear(s.channels, classes), nn.Linear(s.channels, 4)

    def forward(x):
        best, index = score(x).sigmoid().flatten(1).topk(count, 1)
        chosen = box(x).sigmoid().gather(1, (index // classes).unsqueeze(-1).repeat(1, 1, 4))
        return best, index % classes, torch.log(chosen.clamp(min=1e-5) / (1 - chosen).clamp(min=1e-5))

    return Block(forward, [s.tokens(s.channels)], score, box)


@block
def centre_peaks(s: Sizes) -> Block:
    head = nn.Conv2d(s.channels, 2, 3, padding=1)

    def forward(x):
        heat = head(x).sigmoid()
        peaks = heat * (functional.max_pool2d(heat, 3, 1, 1) == heat).float()
        scores, index = peaks.flatten(2).topk(2)
        return scores, (index % s.width).float(), (index / s.width).int().float()

    return Block(forward, [s.image()], head)


@block
def box_overlap(s: Sizes) -> Block:
    def forward(x):
        low, high = x[..., :2], x[..., :2] + x[..., 2:].abs() + 0.1
        sides = (torch.min(high[:, :, None], high[:, None]) - torch.max(low[:, :, None], low[:, None])).clamp(min=0)
        shared, areas = sides.prod(-1), (high - low).prod(-1)
        overlap = (shared / (areas[:, :, None] + areas[:, None] - shared)).triu(1).amax(1)
        return overlap, overlap < 0.3

    return Block(forward, [s.tokens(4)])


@block
def prototype_masks(s: Sizes) -> Block:
    prototypes, by_einsum = s.conv(s.channels, 8), s.one(True, False)

    def forward(x, weights):
        maps = prototypes(x)
        if by_einsum:
            masks = torch.einsum("bqc,bchw->bqhw", weights, maps)
        else:
            masks = (weights @ maps.flatten(2)).view(x.shape[0], -1, s.height, s.width)
        inside = cells(s)[..., 0] >= weights[:, :, :1, None] * 4
        return functional.interpolate(masks.sigmoid() * inside, scale_factor=2, mode="bilinear")

    return Block(forward, [s.image(), s.tokens(8)], prototypes)


@block
def atrous_pyramid(s: Sizes) -> Block:
    c, corners = s.channels, s.one(True, False)
    wide, whole = s.conv(c, c, dilation=s.one(2, 6, 12), groups=s.one(1, c)), s.conv(c, 5, 1)
    classes = nn.Conv2d(c + 5, s.one(2, 19, 21), 1)

    def forward(x):
        context = whole(functional.adaptive_avg_pool2d(x, 1))
        spread = functional.interpolate(context, x.shape[-2:], mode="bilinear", align_corners=corners)
        scores = classes(torch.cat([wide(x), spread], 1))
        return functional.interpolate(scores, scale_factor=4, mode="bilinear", align_corners=corners)

    return Block(forward, [s.image()], wide, whole, classes)


@block
def label_map(s: Sizes) -> Block:
    classes = nn.Conv2d(s.channels, s.one(2, 5, 19), 1)
    finish = s.one(
        lambda x: x.argmax(1),
        lambda x: x.argmax(1, keepdim=True).to(torch.int32),
        lambda x: x.softmax(1)[:, 1:2],
        lambda x: x.log_softmax(1),
        lambda x: (x.sigmoid() > 0.5).float(),
    )
    return Block(lambda x: finish(classes(x)), [s.image()], classes)


@block
def skip_connection(s: Sizes) -> Block:
    c, kernel = s.channels, s.one(2, 4)
    up, mix = nn.ConvTranspose2d(c, c, kernel, 2, kernel // 2 - 1, groups=s.one(1, c)), s.conv(2 * c, 5)

    def forward(x):
        t = up(functional.max_pool2d(x, 2))
        t = functional.pad(t, (0, x.shape[3] - t.shape[3], 0, x.shape[2] - t.shape[2]))
        return mix(torch.cat([x, t], 1))

    return Block(forward, [s.image()], up, mix)


@block
def heatmaps(s: Sizes) -> Block:
    up = nn.Sequential(nn.ConvTranspose2d(s.channels, 12, 4, 2, 1, bias=False), nn.BatchNorm2d(12), nn.ReLU())
    return chain(s.image(), up, nn.Conv2d(12, 17, 1), nn.Flatten(2), nn.Linear(4 * s.height * s.width, 24))


@block
def soft_argmax(s: Sizes) -> Block:
    head = nn.Conv2d(s.channels, s.one(5, 17), 1)

    def forward(x):
        heat = head(x).flatten(2).softmax(2).unflatten(2, (s.height, s.width))
        across, down = heat.sum(2) * torch.arange(s.width), heat.sum(3) * torch.arange(s.height)
        return torch.stack([across.sum(2), down.sum(2)], -1)

    return Block(forward, [s.image()], head)


@block
def depth_bins(s: Sizes) -> Block:
    head, widths = nn.Conv2d(s.channels, 9, 1), nn.Linear(s.channels, 9)

    def forward(x):
        edges = functional.pad(functional.softplus(widths(x.mean((2, 3)))), (1, 0), value=0.1).cumsum(1)
        depth = (head(x).softmax(1) * (edges[:, :-1] + edges[:, 1:])[..., None, None] / 2).sum(1, keepdim=True)
        return 1 / depth, depth / depth.amax((2, 3), keepdim=True)

    return Block(forward, [s.image()], head, widths)


@block
def flow_warp(s: Sizes) -> Block:
    flow, padding, corners = nn.Conv2d(s.channels, 2, 3, padding=1), s.one("zeros", "border"), s.one(True, False)

    def forward(x):
        grid = (cells(s) + flow(x).permute(0, 2, 3, 1)) / torch.tensor([s.width - 1, s.height - 1]) * 2 - 1
        return functional.grid_sample(x, grid, padding_mode=padding, align_corners=corners)

    return Block(forward, [s.image()], flow)


@block
def cost_volume(s: Sizes) -> Block:
    features = s.conv(3, s.channels)

    def forward(left, right):
        left, right = features(left), features(right)
        shifted = [functional.pad(right, (shift, 0))[..., : s.width] for shift in range(4)]
        costs = torch.stack([(left - each).abs().mean(1) for each in shifted], 1)
        return ((-costs).softmax(1) * torch.arange(4.0).view(1, 4, 1, 1)).sum(1)

    return Block(forward, [s.image(3), s.image(3)], features)


@block
def dynamic_filter(s: Sizes) -> Block:
    kernels = nn.Conv2d(s.channels, 9, 1)

    def forward(x):
        patches = functional.unfold(x, 3, padding=1).view(-1, s.channels, 9, s.height, s.width)
        return (patches * kernels(x).softmax(1).unsqueeze(1)).sum(2)

    return Block(forward, [s.image()], kernels)


@block
def template_match(s: Sizes) -> Block:
    c, head = s.channels, s.conv(s.channels, 4, 1)

    def forward(x, template):
        scores = functional.conv2d(x.reshape(1, -1, s.height, s.width), template.view(-1, 1, 3, 3), groups=s.batch * c)
        return head(scores.view(s.batch, c, s.height - 2, s.width - 2))

    return Block(forward, [s.image(), torch.randn(s.batch, c, 3, 3)], head)


@block
def descriptors(s: Sizes) -> Block:
    head, describe = nn.Conv2d(s.channels, 17, 1), nn.Conv2d(s.channels, 10, 1)

    def forward(x):
        scores = functional.pixel_shuffle(head(x).softmax(1)[:, :-1], 4)
        return torch.where(scores > 0.05, scores, torch.zeros_like(scores)), functional.normalize(describe(x), dim=1)

    return Block(forward, [s.image()], head, describe)


@block
def nearest_points(s: Sizes) -> Block:
    mix = nn.Sequential(nn.Conv1d(3, s.channels, 1), nn.BatchNorm1d(s.channels), nn.ReLU())

    def forward(x):
        squares = (x**2).sum(-1, keepdim=True)
        nearest = (squares - 2 * x @ x.transpose(1, 2) + squares.transpose(1, 2)).topk(3, largest=False)[1]
        neighbours = x[torch.arange(x.shape[0])[:, None, None], nearest]
        return mix((neighbours.mean(2) - x).transpose(1, 2)).max(2)[0]

    return Block(forward, [s.tokens(3)], mix)
