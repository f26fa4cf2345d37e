import numpy as np
import pytest
import torch

from whynot.estimation.sample import Labels, Sample
from whynot.training.regret_loss import compute_regret_loss, evaluate_plans

ESTIMATES = np.array([[0.6, 10.0, 2.0], [0.5, 14.0, 3.0], [0.1, 20.0, 1.0]])


def make_sample(success=(0, 1, 0)):
    """Three subgoals at 2, 4 and 6 m from the robot, each in another direction."""
    robot_distances_m = np.array([2, 4, 6], np.float32)
    pairwise_distances_m = (robot_distances_m[:, None] + robot_distances_m) * (1 - np.eye(3, dtype=np.float32))
    labels = Labels(*np.array([success, (5, 15, 0), (21, 15, 25)], np.float32))
    return Sample(None, {}, labels, robot_distances_m, pairwise_distances_m)


def test_evaluate_plans_charges_failures_before_first_true_success():
    plans = evaluate_plans(make_sample(), ESTIMATES)
    regrets_m = dict(zip(plans.candidates.tolist(), plans.regrets_m, strict=True))
    assert (regrets_m[0], regrets_m[1]) == pytest.approx((2 + 5 + 2, 0))


def test_evaluate_plans_with_unlabeled_candidate_returns_none():
    assert evaluate_plans(make_sample(success=(0, 1, np.nan)), ESTIMATES) is None


def test_regret_loss_gradient_matches_finite_differences():
    estimates = torch.tensor(np.concatenate([ESTIMATES, ESTIMATES[::-1]]), requires_grad=True)
    samples = [make_sample(), make_sample(success=(1, 0, 0))]
    assert torch.autograd.gradcheck(lambda values: compute_regret_loss(values, samples), estimates, atol=1e-4)


def test_regret_loss_descent_raises_p_success_of_true_subgoal_only():
    estimates = torch.tensor(ESTIMATES, requires_grad=True)
    (gradient,) = torch.autograd.grad(compute_regret_loss(estimates, [make_sample()]), estimates)
    assert gradient[1, 0] < 0 < gradient[0, 0]
