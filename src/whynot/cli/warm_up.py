"""`whynot warm-up`: fills numba's cache ahead of the first run."""

import signal


def warm_up() -> None:
    """Compile and cache the numba functions now, so that the first launch does not wait for them. Needs no ROS."""
    import multiprocessing

    from whynot import warmup

    def warm_up_mapping() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, and terminates this process.
        warmup.warm_up_mapping()

    # numba compiles on one core. The two groups of kernels take about equally long.
    mapping_process = multiprocessing.get_context("fork").Process(target=warm_up_mapping, daemon=True)
    mapping_process.start()
    warmup.warm_up_planning("default")
    mapping_process.join()
    if mapping_process.exitcode:
        warmup.warm_up_mapping()  # Raises the child's error, or completes its work.
