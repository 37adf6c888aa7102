"""Starting a network from the weights of an earlier model."""

import torch
from msgspec.structs import replace

from histobridge.errors import UsageError
from histobridge.models.card import ModelCard, aggregator_name
from histobridge.models.folder import Model
from histobridge.models.networks import build_network


def inherit_weights(network: torch.nn.Module, name: str, card: ModelCard, earlier: Model) -> None:
    """Output channels follow their class. That of a new class starts untrained."""
    channels = _earlier_channels(card, earlier.card)
    names = {aggregator_name(new): aggregator_name(old) for new, old in channels.items()}
    is_aggregator = name in map(aggregator_name, range(card.channels))
    source = names.get(name) if is_aggregator else name
    if source not in earlier.card.networks:
        if is_aggregator:
            return
        raise _unlike(earlier)
    stored = earlier.card.networks[source]
    if stored.architecture != card.networks[name].architecture:
        raise _unlike(earlier)
    weights, own = earlier.load_network(source).state_dict(), network.state_dict()
    for key in [] if is_aggregator else _output_layers(card, name):
        for new, old in channels.items():
            own[key][new] = weights[key][old]
        weights[key] = own[key]
    network.load_state_dict(weights)


def _earlier_channels(card: ModelCard, earlier: ModelCard) -> dict[int, int]:
    known = {name: channel for channel, name in enumerate(earlier.classes, 1)}
    channels = {0: 0} | {i: known[n] for i, n in enumerate(card.classes, 1) if n in known}
    rims = {card.channels - 1: earlier.channels - 1} if card.boundary and earlier.boundary else {}
    return channels | rims


def _output_layers(card: ModelCard, name: str) -> list[str]:
    """The weights whose size follows the number of channels, in any architecture."""
    own = card.networks[name]
    with torch.device("meta"):
        usual, wider = (
            build_network(replace(own, outputs=own.outputs + extra)).state_dict()
            for extra in (0, 1)
        )
    return [key for key in usual if usual[key].shape[:1] != wider[key].shape[:1]]


def _unlike(earlier: Model) -> UsageError:
    return UsageError(
        f"{earlier.folder} has other networks than the recipe. Leave out `recipe`, or `from_model`."
    )
