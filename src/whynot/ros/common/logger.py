"""The nodes' logger, which escapes control characters in every message."""

import os
from typing import Any

from rclpy.impl import rcutils_logger

from whynot.terminal import escape_controls

# rclpy skips these files when it finds the call site, by which it throttles messages and labels them.
rcutils_logger._internal_callers.append(os.path.realpath(__file__))


class EscapingLogger(rcutils_logger.RcutilsLogger):
    def log(self, message: str, *args: Any, **kwargs: Any) -> bool:
        return super().log(escape_controls(message), *args, **kwargs)
