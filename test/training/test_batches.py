import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whynot.training.batches import shuffle_blocks


@given(sample_count=st.integers(1, 200), block_size=st.integers(1, 20), seed=st.integers(0, 100))
def test_shuffle_blocks_gives_each_index_once_and_keeps_blocks_whole(sample_count, block_size, seed):
    order = shuffle_blocks(sample_count, block_size, np.random.default_rng(seed))
    assert sorted(order) == list(range(sample_count))
    continues_block = order[1:] % block_size > 0
    assert (np.diff(order)[continues_block] == 1).all()


def test_shuffle_blocks_of_size_1_is_plain_permutation():
    order = shuffle_blocks(50, 1, np.random.default_rng(0))
    assert order.tolist() == np.random.default_rng(0).permutation(50).tolist()
