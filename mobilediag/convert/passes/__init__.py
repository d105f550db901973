"""The converter's passes, in the order in which it runs them."""

from mobilediag.convert.net import Net, NetOp
from mobilediag.convert.passes import activations, convolutions, expansions, layer_norms, layouts, transformers
from mobilediag.convert.passes.pruning import prune
from mobilediag.convert.passes.rules import Rule, apply

# Where two rules match overlapping ops, the earlier one wins.
_FUSIONS: tuple[Rule, ...] = (
    activations.TANH_GELU,
    *layer_norms.RULES,
    *activations.RULES,
    *layouts.RULES,
    expansions.SMALL_GROUPS,
)
_ROUNDS = 2  # the whole sequence runs twice, so the second round works around the first one's layout changes


def optimise(net: Net) -> list[NetOp]:
    """Returns the ops in their final order, each tensor with the layout that it has at run time."""
    order = prune(net, net.walk(), duplicates=True)
    fusions = (*convolutions.EARLY_RULES, *transformers.rules(net), *_FUSIONS)
    for _ in range(_ROUNDS):
        changed = activations.hoist_activations(net, order)
        for rules in (fusions, convolutions.ACTIVATION_RULES, expansions.RULES):
            changed |= apply(net, rules)
        layouts.place_conversions(net, prune(net, net.walk() if changed else order, copies=True))
        apply(net, expansions.GROUP_RULES)
        order = prune(net, net.walk(), duplicates=True, round_trips=True)
        layouts.follow_layouts(order)
    layouts.note_wrong_layouts(net, order)
    return order
