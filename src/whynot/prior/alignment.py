"""Aligns a prior map with the robot's own, by a similarity transform that minimizes the chamfer distance of walls."""

import cmath

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats, GridMap, Mask, Point

_MAX_POINT_COUNT = 600
# The expected errors of a prior: in scale and in radians, then in meters at the robot's first position.
_PARAMETER_STDS = np.array([0.03, 0.03, 0.7, 0.7])
_RESIDUAL_SCALE_M = 0.15  # Of the Cauchy loss, so that furniture, which is in no plan, hardly pulls.
_POINT_WEIGHT = 0.1  # Neighboring points of one wall are far from independent.
_ITERATION_COUNT = 5
_SEARCH_STEPS_M = np.linspace(-0.9, 0.9, 7)
_SEARCH_OFFSETS_M = np.stack(np.meshgrid(_SEARCH_STEPS_M, _SEARCH_STEPS_M), -1).reshape(-1, 2)


class PriorAligner:
    """Maps a point x of the map frame to `x + [[a, -b], [b, a]] @ (x - pivot) + translation` in the prior's frame.

    Args:
        wall_mask: The obstacle cells of `grid` that border free space.
        pivot: The point at which the prior is expected to be most accurate.
    """

    def __init__(self, grid: GridMap, wall_mask: Mask, pivot: Point) -> None:
        self._grid, self._pivot = grid, np.array(pivot)
        distances = cv2.distanceTransform((~wall_mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        self._wall_distances_m: NDArray[np.float32] = np.asarray(distances, np.float32) * np.float32(grid.resolution)
        self._parameters = np.zeros(4)  # a, b and the translation.

    @property
    def aligned_grid(self) -> GridMap:
        """The prior, moved into the map frame."""
        a, b, *translation_m = self._parameters.tolist()
        factor, pivot, (x, y, yaw) = complex(1 + a, b), complex(*self._pivot), self._grid.origin
        origin = pivot + (complex(x, y) - pivot - complex(*translation_m)) / factor
        return GridMap(
            self._grid.cells, self._grid.resolution / abs(factor), (origin.real, origin.imag, yaw - cmath.phase(factor))
        )

    def update(self, obstacle_points: Floats) -> None:
        """Refine the transform from the robot's `obstacle_points` (n, 2), in the map frame."""
        if not len(obstacle_points):
            return
        points = obstacle_points[:: 1 + len(obstacle_points) // _MAX_POINT_COUNT]
        jacobians = self._compute_jacobians(points)
        # A wall's other face, or the next wall, is a local minimum. So first search over translations.
        candidates = self._parameters + np.pad(_SEARCH_OFFSETS_M, ((0, 0), (2, 0)))
        start = candidates[self._compute_losses(points, jacobians, candidates).argmin()]
        refined = np.array([self._refine(points, jacobians, parameters) for parameters in (self._parameters, start)])
        self._parameters = refined[self._compute_losses(points, jacobians, refined).argmin()]

    def _refine(self, points: Floats, jacobians: Floats, parameters: Floats) -> Floats:
        """Run Gauss-Newton with iteratively reweighted residuals."""
        step_m, precision = self._grid.resolution, np.diag(_PARAMETER_STDS**-2.0)
        probes_m = step_m * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
        for _ in range(_ITERATION_COUNT):
            distances_m = self._sample_wall_distances(points + jacobians @ parameters + probes_m[:, None])
            residuals_m, gradients = distances_m[0], (distances_m[1::2] - distances_m[2::2]).T / (2 * step_m)
            rows = np.einsum("ni,nij->nj", gradients, jacobians)
            weighted_rows = rows.T * (_POINT_WEIGHT / (_RESIDUAL_SCALE_M**2 + residuals_m**2))
            gradient = weighted_rows @ residuals_m + precision @ parameters
            parameters = parameters - np.linalg.solve(weighted_rows @ rows + precision, gradient)
        return parameters

    def _compute_losses(self, points: Floats, jacobians: Floats, candidates: Floats) -> Floats:
        """Return the loss of each row of `candidates`, shape (k, 4)."""
        residuals_m = self._sample_wall_distances(points + (jacobians @ candidates.T).transpose(2, 0, 1))
        data_losses = _POINT_WEIGHT * np.log1p((residuals_m / _RESIDUAL_SCALE_M) ** 2).sum(1)
        return data_losses + ((candidates / _PARAMETER_STDS) ** 2).sum(1)

    def _compute_jacobians(self, points: Floats) -> Floats:
        """Return the derivatives of the transform with respect to the parameters, shape (n, 2, 4)."""
        (x, y), ones, zeros = (points - self._pivot).T, np.ones(len(points)), np.zeros(len(points))
        return np.array([[x, -y, ones, zeros], [y, x, zeros, ones]]).transpose(2, 0, 1)

    def _sample_wall_distances(self, points: Floats) -> Floats:
        """Interpolate the distance in meters to the prior's nearest wall at `points` (k, n, 2) of its frame."""
        rows, columns = np.moveaxis(self._grid.world_to_grid(points) - 0.5, -1, 0).astype(np.float32)
        distances_m = cv2.remap(
            self._wall_distances_m, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(distances_m, np.float64)
