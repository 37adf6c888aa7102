"""Sharing a batch among threads."""

import copy
from contextlib import closing

import torch

from histobridge.models.card import Architecture
from histobridge.models.networks import new_network
from histobridge.training.threads import Team, team_size


def test_the_gradients_are_the_mean_of_those_of_the_shares():
    torch.manual_seed(0)
    network, images = (
        new_network(Architecture(options={"stages": 2}), 2)[0],
        torch.rand(9, 3, 32, 32),
    )
    alone, threads = copy.deepcopy(network), torch.get_num_threads()

    def loss_of(replica, rows):
        return replica(images[rows]).square().mean()

    expected = (loss_of(alone, slice(4, 9)) + loss_of(copy.deepcopy(alone), slice(0, 4))) / 2
    with closing(Team(network, 2)) as team:
        for _ in range(2):  # the second must not add to the first
            loss = team.gradients(loss_of, 9)
    sum(loss_of(alone, rows) / 2 for rows in (slice(0, 4), slice(4, 9))).backward()
    torch.testing.assert_close(loss, expected.detach())
    gradients = ([each.grad for each in one.parameters()] for one in (network, alone))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
    assert torch.get_num_threads() == threads


def test_a_network_with_dropout_is_not_shared(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    networks = (
        new_network(Architecture("unet", {"width": 4, "dropout": p}), 2)[0] for p in (0, 0.2)
    )
    assert [team_size(network, 8) for network in networks] == [2, 1]
