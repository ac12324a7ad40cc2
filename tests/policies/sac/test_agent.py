"""Every hand-written gradient against autograd's, on SAC's losses as the paper writes them."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from armlet.controller.errors import InputError
from armlet.policies.sac.agent import Sac, SacSettings, open_device
from armlet.policies.sac.gaussian import LOWEST, SPAN, START, GaussianHead
from armlet.policies.sac.heads import CategoricalHead
from armlet.policies.sac.replay import Batch

FEATURES, BATCH, SIZES = 5, 32, (3, 2, 4)


def forward(networks, weights, inputs):
    values = inputs.expand(networks.members, -1, -1)
    for depth, (matrix, bias) in enumerate(networks.split(weights)):
        values = matrix @ (values.relu() if depth else values) + bias
    return values


def gaussian_terms(sac, actor, critics, features, generator):
    """Each critic's Q and log π, for actions drawn by reparametrisation."""
    mean, spread = forward(sac.actor, actor, features)[0].chunk(2)
    sigma = (LOWEST + SPAN * torch.sigmoid(spread + START)).exp()
    squash = TanhTransform(cache_size=1)
    action = squash(mean + sigma * torch.randn(mean.shape, generator=generator))
    log_policy = TransformedDistribution(Normal(mean, sigma), squash).log_prob(action).sum(0)
    return gaussian_q(sac, critics, features, action), log_policy


def gaussian_q(sac, critics, features, action):
    return forward(sac.critics, critics, torch.cat([features, action]))[:, 0]


def categorical_terms(sac, actor, critics, features, _):
    """The same as expectations, summed over every joint action."""
    logits = forward(sac.actor, actor, features)[0].view(len(SIZES), max(SIZES), -1)
    logs = [logits[head, :size].log_softmax(0) for head, size in enumerate(SIZES)]
    q = log_policy = 0
    for choice in np.ndindex(SIZES):
        log = sum(logs[head][option] for head, option in enumerate(choice))
        action = torch.tensor(choice)[:, None].expand(-1, BATCH)
        q = q + log.exp() * categorical_q(sac, critics, features, action)
        log_policy = log_policy + log.exp() * log
    return q, log_policy


def categorical_q(sac, critics, features, action):
    outputs = forward(sac.critics, critics, features)
    rows = 1 + action.long() + max(SIZES) * torch.arange(len(SIZES))[:, None]
    return outputs[:, 0] + outputs.gather(1, rows.expand(2, -1, -1)).sum(1)


@pytest.mark.parametrize("critics", ["mean", "min"])
@pytest.mark.parametrize("kind", ["gaussian", "categorical"])
def test_an_update_follows_autograd(kind, critics):
    torch.manual_seed(0)
    if kind == "gaussian":
        head, terms, q_of = GaussianHead(3), gaussian_terms, gaussian_q
        action = torch.rand(3, BATCH) * 2 - 1
    else:
        head, terms, q_of = CategoricalHead(SIZES), categorical_terms, categorical_q
        action = torch.stack([torch.randint(size, (BATCH,)) for size in SIZES]).float()
    settings = SacSettings(hidden=(16, 12), alpha=0.3, critics=critics, turn_every=0)
    sac = Sac(FEATURES, head, settings, seed=1)
    for networks in (sac.actor, sac.critics, sac.targets):
        networks.weights.add_(0.15 * torch.randn_like(networks.weights))
    continues = (torch.rand(BATCH) < 0.7).float()
    batch = Batch(*torch.randn(2, FEATURES, BATCH), action, torch.randn(BATCH), continues)
    actor, critic = (n.weights.clone().requires_grad_() for n in (sac.actor, sac.critics))
    targets, twin = sac.targets.weights.clone(), torch.Generator()
    twin.set_state(sac.generator.get_state())

    def blend(q):
        return q.mean(0) if critics == "mean" else q.amin(0)

    with torch.no_grad():
        q, log_policy = terms(sac, actor, targets, batch.next_features, twin)
        target = batch.reward + settings.gamma * continues * (blend(q) - 0.3 * log_policy)
    critic_loss = ((q_of(sac, critic, batch.features, action) - target) ** 2 / 2).mean(1).sum()
    q, log_policy = terms(sac, actor, critic.detach(), batch.features, twin)
    (critic_loss + (0.3 * log_policy - blend(q)).mean()).backward()
    torch.optim.Adam([actor, critic], 1e-2, betas=(0.9, 0.99)).step()

    sac.update(batch, 1e-2)
    close = {"rtol": 1e-3, "atol": 1e-5}
    torch.testing.assert_close(sac.critics.gradient, critic.grad, **close)
    torch.testing.assert_close(sac.actor.gradient, actor.grad, **close)
    torch.testing.assert_close(sac.entropy, -log_policy.mean(), **close)
    for ours, theirs in ((sac.actor, actor), (sac.critics, critic)):
        clear = theirs.grad.abs() > 1e-4  # Below this, where Adam's ε enters decides the step.
        torch.testing.assert_close(ours.weights[clear], theirs[clear], rtol=0, atol=2e-5)
    torch.testing.assert_close(sac.targets.weights, targets.lerp(sac.critics.weights, settings.tau))
    assert (sac.log_alpha.exp() < 0.3) == (sac.entropy > head.target_entropy)


def test_discrete_target_entropy_is_a_positive_share_of_the_largest():
    assert CategoricalHead([3, 5], 0.2).target_entropy == pytest.approx(0.2 * np.log(15))


def test_draws_follow_the_policy_and_never_take_an_absent_option():
    head = CategoricalHead([2, 3])
    logits = torch.tensor([0.25, 0.75, 99.0, 0.2, 0.3, 0.5]).log()[:, None].repeat(1, 20_000)
    drawn = head.sample(logits, torch.Generator().manual_seed(0))
    shares = [torch.bincount(row, minlength=3) / 20_000 for row in drawn]
    np.testing.assert_allclose(shares, [[0.25, 0.75, 0], [0.2, 0.3, 0.5]], atol=0.01)
    assert head.greedy(logits.T[:1].numpy(), np).tolist() == [[1, 2]]


def test_log_policy_stays_finite_where_tanh_saturates():
    draw = GaussianHead(1)._draw(torch.tensor([[-200.0, 200.0], [0.0, 0.0]]), torch.Generator())
    assert draw.log_policy().isfinite().all()


@pytest.mark.parametrize("name", ["cuda:63", "gpu", "cuda:-1", ""])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match="cpu"):
        open_device(name)
