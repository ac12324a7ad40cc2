import pytest
import torch

from armlet.policies.sac.network import Networks
from armlet.policies.sac.optimisers import Adam, Soap


def fitted(optimiser_for, steps):
    """The loss left after fitting a linear map whose inputs are nearly all alike."""
    generator = torch.Generator().manual_seed(0)
    networks = Networks(2, (8, 3), generator, torch.float32)
    inputs = torch.randn(1, 256, generator=generator) + 0.05 * torch.randn(
        8, 256, generator=generator
    )
    wanted, optimiser = torch.randn(3, 8, generator=generator) @ inputs, optimiser_for(networks)
    for step in range(steps):
        trace = networks.trace(inputs)
        networks.backward(trace, (trace.output - wanted) / 256)
        optimiser.step(networks.gradient, 0.03 * (1 - step / steps))
    return float((networks(inputs) - wanted).square().mean())


def adam(networks):
    return Adam(networks.weights)


def test_soap_takes_adams_first_step_along_the_gradients_own_axes():
    networks = Networks(1, (2, 2), torch.Generator(), torch.float32)
    axes, before = torch.tensor([[0.6, 0.8], [-0.8, 0.6]]), networks.weights.clone()
    gradient = torch.tensor([[3.0, 0.1], [-3.0, 0.1]]) @ axes
    Soap(networks, 50).step(torch.cat([gradient.flatten(), torch.tensor([5.0, -0.2])]), 0.01)
    matrix, bias = networks.split(networks.weights - before)[0]
    expected = -0.01 * torch.tensor([[1.0, 1.0], [-1.0, 1.0]]) @ axes
    assert matrix.flatten().tolist() == pytest.approx(expected.flatten().tolist(), abs=1e-6)
    assert bias.flatten().tolist() == pytest.approx([-0.01, 0.01], abs=1e-6)


def test_soap_learns_correlated_inputs_far_sooner():
    assert fitted(lambda networks: Soap(networks, 50), 300) < fitted(adam, 300) / 100


def test_soap_survives_a_gradient_that_is_not_finite():
    networks = Networks(1, (4, 2), torch.Generator(), torch.float32)
    soap = Soap(networks, 1)
    for _ in range(3):
        soap.step(torch.full_like(networks.gradient, torch.nan), 0.1)
    assert networks.weights.isnan().all()
