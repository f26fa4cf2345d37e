import numpy as np
import pytest
import torch

from whynot.data.dataset import SubgoalDataset
from whynot.planning.ordering import solve_orders
from whynot.training.explanation_loss import build_ordering_problem, compute_explanation_loss, compute_regrets


def make_uniform_estimates(sample):
    return np.tile([0.3, 30.0, 5.0], (len(sample.robot_distances_m), 1))


def compute_planner_regret(sample, estimates):
    candidates, problem = build_ordering_problem(sample, estimates)
    return compute_regrets(sample)[candidates][solve_orders(problem)[0].argmin()]


def compute_gradient(estimates, sample, property_count):
    return torch.autograd.grad(compute_explanation_loss(estimates, [sample], property_count), estimates)[0]


@pytest.fixture(scope="module")
def sample(building_directory):
    """A decision that uniform estimates get wrong."""
    return next(
        sample
        for sample in SubgoalDataset([building_directory])
        if 5 <= len(sample.robot_distances_m) <= 10
        and compute_planner_regret(sample, make_uniform_estimates(sample)) > 2
    )


def test_explanation_loss_limits_gradient_to_property_count(sample):
    estimates = torch.tensor(make_uniform_estimates(sample), requires_grad=True)
    assert compute_gradient(estimates, sample, 4).count_nonzero() == 4
    assert compute_gradient(estimates, sample, None).count_nonzero() > 4


@pytest.mark.parametrize("property_count", [4, None])
def test_explanation_loss_descent_makes_planner_match_oracle(sample, property_count):
    estimates = torch.tensor(make_uniform_estimates(sample), requires_grad=True)
    for _ in range(200):
        gradient = compute_gradient(estimates, sample, property_count)
        with torch.no_grad():
            estimates -= gradient * torch.tensor([0.005, 2, 2])
            estimates.clamp_(min=0)[:, 0].clamp_(0.01, 0.99)
    assert compute_planner_regret(sample, estimates.detach().numpy()) <= 0.5
