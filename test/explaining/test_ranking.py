import numpy as np

from whynot.explaining.ranking import compute_property_scales, select_top_properties


def test_select_top_properties_ranks_by_absolute_effect():
    gradient = np.array([[-30.0, 0.8, 0.1], [4.0, -0.1, -0.9], [0.5, 0.0, 0.01]])
    scales = compute_property_scales(np.tile([0.5, 30.0, 5.0], (3, 1)), expected_cost_m=40.0)
    assert np.argwhere(select_top_properties(gradient, scales)).tolist() == [[0, 0], [0, 1], [1, 1], [1, 2]]


def test_select_top_properties_scaled_cost_outranks_probability_with_larger_gradient():
    scales = compute_property_scales(np.array([[0.5, 30.0, 5.0]]), expected_cost_m=40.0)
    assert select_top_properties(np.array([[10.0, 0.5, 0.1]]), scales, count=1).tolist() == [[False, True, False]]


def test_select_top_properties_omits_zero_gradient():
    assert select_top_properties(np.array([[0.0, 1.0, 0.0]]), np.ones((1, 3))).tolist() == [[False, True, False]]
