"""Runs a command until it has written a given number of bytes to some file, then kills it or simulates a full disk."""

import os
import resource
import signal
import sys
from io import StringIO

import cv2
import torch
from support.cli_runner import run_main
from support.onnx_export import skip_onnx_export


def run_uninterrupted(command_line, directory):
    """Run in this process, so that later forks have nothing to import or compile. Return the error message, if any."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Neither a GPU context nor threads survive a fork.
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    os.chdir(directory)
    with skip_onnx_export():
        return run_main(command_line)


def run_interrupted(command_line, directory, max_file_bytes, *, kill):
    """Run in a fork with a file size limit. Return the exit code (negative for a signal) and the error message."""
    read_fd, write_fd = os.pipe()
    if not (child_pid := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kill else signal.SIG_IGN)  # Like SIGKILL: no cleanup.
            sys.stdout = StringIO()
            os.write(write_fd, str(run_uninterrupted(command_line, directory)).encode())
            os._exit(1)
        finally:
            os._exit(2)  # An unhandled exception, which would have shown a traceback.
    os.close(write_fd)
    with os.fdopen(read_fd) as pipe:
        error_message = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]), error_message
