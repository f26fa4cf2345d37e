"""Shortest-path distances on an 8-connected grid."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whynot.errors import InvalidInputError
from whynot.mapping.grid import Cells, Floats, Mask
from whynot.numba_cache import njit

NEIGHBOR_OFFSETS = np.array([(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])

# Integer edge costs let the search do without a heap. 17/12 is within 0.2% of sqrt(2).
_STRAIGHT_COST = 12
_DIAGONAL_COST = 17
_EDGE_COSTS = np.array([_DIAGONAL_COST if row and column else _STRAIGHT_COST for row, column in NEIGHBOR_OFFSETS])
_UNREACHED = np.iinfo(np.int32).max
_NO_CELLS = np.empty((0, 2), np.int64)
_MIN_COMPACTION_ENTRY_COUNT = 4096  # Consumed entries at the front of a queue that are worth reclaiming.


class GridGraph:
    """The traversable cells as a graph, with one node for each block of `block_size` by `block_size` cells.

    Two nodes are connected wherever two of their cells are. Larger blocks are faster and blur distances by about one
    block, but they never disconnect a path, and never cross a barrier that is one block thick. Cells on the border of
    the grid have no outgoing edges.

    Attributes:
        unit_m: Length of one integer distance unit.
        edge_bits: For each node, bit k is set if it has an edge to the node at `NEIGHBOR_OFFSETS[k]`.
    """

    def __init__(self, traversable: Mask, resolution_m: float, block_size: int = 1) -> None:
        self.block_size = block_size
        self.unit_m = resolution_m * block_size / _STRAIGHT_COST
        # Arrays as large as the map come from numpy, which requests huge pages. numba's take far longer to page in.
        cell_edges = np.zeros(traversable.shape, np.uint8)
        _fill_cell_edges(np.ascontiguousarray(traversable).view(np.uint8), cell_edges)
        self.edge_bits = cell_edges
        if block_size > 1:
            self.edge_bits = np.zeros([math.ceil(size / block_size) for size in cell_edges.shape], np.uint8)
            _merge_edges(cell_edges, _get_merge_table(block_size), self.edge_bits)
        self._node_offsets = NEIGHBOR_OFFSETS @ (self.edge_bits.shape[1], 1)
        # A node enters a queue at most once, and only border nodes can be entered without having edges.
        self._queue_capacity = np.count_nonzero(self.edge_bits) + 2 * sum(self.edge_bits.shape)

    def compute_distances(
        self, source_cells: ArrayLike, *, initial_distances_m: ArrayLike = 0.0, target_cells: ArrayLike = _NO_CELLS
    ) -> "DistanceField":
        """Compute each node's distance from the nearest source.

        Args:
            source_cells: Shape (n, 2), or one cell.
            initial_distances_m: Distance at which each source starts.
            target_cells: If given, the search may stop once these are settled. Greater distances are then invalid.
        """
        source_entries, target_nodes = self._get_nodes(source_cells), self._get_nodes(target_cells)
        initial_m = np.asarray(initial_distances_m, np.float64)
        offset_m = float(initial_m.min()) if len(source_entries) else 0.0
        source_entries |= np.rint((initial_m - offset_m) / self.unit_m).astype(np.int64) << 32
        source_entries.sort()
        distance_units = np.full(self.edge_bits.shape, _UNREACHED, np.int32)
        queues = np.empty((3, self._queue_capacity + len(source_entries)), np.int64)
        _run_dijkstra(
            self.edge_bits.ravel(), self._node_offsets, source_entries, target_nodes, queues, distance_units.ravel()
        )
        return DistanceField(self, distance_units, offset_m)

    def _get_nodes(self, cells: ArrayLike) -> NDArray[np.int64]:
        return _cells_to_nodes(np.ascontiguousarray(cells, np.int64).reshape(-1, 2), self.block_size, self.edge_bits)


@dataclass(frozen=True, eq=False)
class DistanceField:
    """The distance of every node from the sources: `offset_m + graph.unit_m * distance_units`."""

    graph: GridGraph
    distance_units: NDArray[np.int32]
    offset_m: float

    @property
    def reached_mask(self) -> Mask:
        """Whether each node has a path to a source."""
        return self.distance_units != _UNREACHED

    @property
    def reached_cells(self) -> Cells:
        """The first cell of each node that has a path to a source."""
        rows, columns = np.divmod(np.flatnonzero(self.reached_mask), self.distance_units.shape[1])
        return np.column_stack([rows, columns]) * self.graph.block_size

    def get_distances(self, cells: ArrayLike) -> Floats:
        """Return the distances in metres at `cells` (..., 2), or inf where there is no path."""
        cells = np.asarray(cells)
        nodes = self.graph._get_nodes(cells)
        distances_m = _gather_distances(self.distance_units.ravel(), nodes, self.offset_m, self.graph.unit_m)
        return distances_m.reshape(cells.shape[:-1])

    def trace_path(self, cell: ArrayLike) -> Cells:
        """Return a shortest path from `cell` to a source, with one cell for each node. It is empty if none exists."""
        block_size, edge_bits = self.graph.block_size, self.graph.edge_bits
        (node,) = self.graph._get_nodes(cell)
        row, column = divmod(int(node), edge_bits.shape[1])
        if (units := int(self.distance_units[row, column])) == _UNREACHED:
            return np.empty((0, 2), np.int64)
        path_nodes = np.empty((units // _STRAIGHT_COST + 1, 2), np.int64)
        node_count = _trace_nodes(edge_bits, self.distance_units, row, column, path_nodes)
        return path_nodes[:node_count] * block_size + block_size // 2


def compute_octile_distance(offsets: ArrayLike) -> Floats:
    """Return the distance in cells that a `GridGraph` without obstacles gives for `offsets` (..., 2)."""
    magnitudes = np.abs(offsets)
    return magnitudes.max(-1) + (_DIAGONAL_COST / _STRAIGHT_COST - 1) * magnitudes.min(-1)


@njit(cache=True)
def _cells_to_nodes(cells: Cells, block_size: int, edge_bits: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return flat node indices. This is the only bounds check, since the search makes none."""
    nodes = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        row, column = cells[index, 0] // block_size, cells[index, 1] // block_size
        if not (0 <= row < edge_bits.shape[0] and 0 <= column < edge_bits.shape[1]):
            raise InvalidInputError("a position is outside the map")
        nodes[index] = row * edge_bits.shape[1] + column
    return nodes


@njit(cache=True)
def _gather_distances(
    distance_units: NDArray[np.int32], nodes: NDArray[np.int64], offset_m: float, unit_m: float
) -> Floats:
    distances_m = np.empty(len(nodes))
    for index in range(len(nodes)):
        units = distance_units[nodes[index]]
        distances_m[index] = np.inf if units == _UNREACHED else offset_m + unit_m * units
    return distances_m


@njit(cache=True)
def _fill_cell_edges(traversable: NDArray[np.uint8], edge_bits: NDArray[np.uint8]) -> None:
    """Set bit k of each cell if both it and its neighbor at `NEIGHBOR_OFFSETS[k]` are traversable."""
    for row in range(1, traversable.shape[0] - 1):
        below, middle, above, output = traversable[row - 1], traversable[row], traversable[row + 1], edge_bits[row]
        for left in range(traversable.shape[1] - 2):
            output[left + 1] = middle[left + 1] * (
                below[left] | below[left + 1] << 1 | below[left + 2] << 2
                | middle[left] << 3 | middle[left + 2] << 4
                | above[left] << 5 | above[left + 1] << 6 | above[left + 2] << 7
            )  # fmt: skip


@lru_cache
def _get_merge_table(block_size: int) -> NDArray[np.uint8]:
    """Return a lookup table from [row in block, column in block, a cell's edge bits] to its block's edge bits."""
    table = np.zeros((block_size, block_size, 256), np.uint8)
    bits_by_offset = {tuple(offset): 1 << bit for bit, offset in enumerate(NEIGHBOR_OFFSETS.tolist())}
    for cell_in_block in np.ndindex(block_size, block_size):
        for bit, offset in enumerate(NEIGHBOR_OFFSETS):
            block_bit = bits_by_offset.get(tuple((cell_in_block + offset) // block_size), 0)
            table[cell_in_block] |= (block_bit * (np.arange(256) >> bit & 1)).astype(np.uint8)
    return table


@njit(cache=True)
def _merge_edges(cell_edges: NDArray[np.uint8], merge_table: NDArray[np.uint8], block_edges: NDArray[np.uint8]) -> None:
    """Set the edge bits of each block in `block_edges`."""
    block_size = len(merge_table)
    for row in range(cell_edges.shape[0]):
        output = block_edges[row // block_size]
        for column_in_block in range(block_size):
            lookup = merge_table[row % block_size, column_in_block]
            row_edges = cell_edges[row, column_in_block::block_size]
            for block_column in range(len(row_edges)):
                output[block_column] |= lookup[row_edges[block_column]]


@njit(cache=True)
def _run_dijkstra(
    edge_bits: NDArray[np.uint8],
    node_offsets: NDArray[np.int64],
    source_entries: NDArray[np.int64],
    target_nodes: NDArray[np.int64],
    queues: NDArray[np.int64],
    distances: NDArray[np.int32],
) -> None:
    """Fill `distances`. It and `edge_bits` are flat arrays, and `source_entries` is sorted.

    A queue entry is `distance << 32 | node`. There is one FIFO queue each for straight edges, diagonal edges and
    sources, so every queue stays sorted.
    """
    for index in range(len(source_entries) - 1, -1, -1):
        queues[2, index] = entry = source_entries[index]
        distances[entry & 0xFFFFFFFF] = entry >> 32
    heads, tails = np.empty(3, np.int64), np.empty(3, np.int64)
    heads[0], heads[1], heads[2], tails[2] = 0, 0, 0, len(source_entries)
    straight_tail = diagonal_tail = settled_count = 0
    while True:
        tails[0], tails[1] = straight_tail, diagonal_tail
        # Compact the queues, or they would advance through memory and out of the CPU cache.
        for queue in range(2):
            head, pending_count = heads[queue], tails[queue] - heads[queue]
            if head > max(pending_count, _MIN_COMPACTION_ENTRY_COUNT):
                for index in range(pending_count):
                    queues[queue, index] = queues[queue, head + index]
                heads[queue], tails[queue] = 0, pending_count
        straight_tail, diagonal_tail = tails[0], tails[1]
        distance = _UNREACHED
        for queue in range(3):
            if heads[queue] < tails[queue]:
                distance = min(distance, queues[queue, heads[queue]] >> 32)
        while settled_count < len(target_nodes) and distances[target_nodes[settled_count]] <= distance:
            settled_count += 1
        if distance == _UNREACHED or 0 < settled_count == len(target_nodes):
            return
        for queue in range(3):
            head, tail = heads[queue], tails[queue]
            while head < tail and queues[queue, head] >> 32 == distance:
                node = queues[queue, head] & 0xFFFFFFFF
                head += 1
                if distances[np.uint64(node)] != distance:
                    continue
                edges = edge_bits[np.uint64(node)]
                for bit in (1, 3, 4, 6):
                    neighbor = node + node_offsets[bit]
                    if edges >> bit & 1 and distance + _STRAIGHT_COST < distances[np.uint64(neighbor)]:
                        distances[np.uint64(neighbor)] = distance + _STRAIGHT_COST
                        queues[0, np.uint64(straight_tail)] = (distance + _STRAIGHT_COST) << 32 | neighbor
                        straight_tail += 1
                for bit in (0, 2, 5, 7):
                    neighbor = node + node_offsets[bit]
                    if edges >> bit & 1 and distance + _DIAGONAL_COST < distances[np.uint64(neighbor)]:
                        distances[np.uint64(neighbor)] = distance + _DIAGONAL_COST
                        queues[1, np.uint64(diagonal_tail)] = (distance + _DIAGONAL_COST) << 32 | neighbor
                        diagonal_tail += 1
            heads[queue] = head


@njit(cache=True)
def _trace_nodes(edge_bits: NDArray[np.uint8], distances: NDArray[np.int32], row: int, column: int, path: Cells) -> int:
    """Write a shortest path from a reached node to the start of `path`, and return its node count."""
    for index in range(len(path)):
        path[index, 0], path[index, 1] = row, column
        for bit in range(8):
            next_row, next_column = row + NEIGHBOR_OFFSETS[bit, 0], column + NEIGHBOR_OFFSETS[bit, 1]
            has_edge = edge_bits[row, column] >> bit & 1
            if has_edge and distances[next_row, next_column] == distances[row, column] - _EDGE_COSTS[bit]:
                row, column = next_row, next_column
                break
        else:
            return index + 1
    return len(path)
