"""Services that reply with `success` and `message`, and reject requests that are too large or too frequent."""

import time
from collections.abc import Callable
from inspect import isawaitable
from typing import Any

from pydantic import Field

from whynot.errors import WhynotError
from whynot.io import StrictModel
from whynot.keepout.regions import MAX_VERTEX_COUNT
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.service_qos import MAX_REQUEST_BURST
from whynot.ros.topics import ServiceSpec

MAX_TEXT_LENGTH = 4096  # Characters; Linux's PATH_MAX.
_MAX_ERROR_MESSAGE_LENGTH = 800  # An error message may quote the request.


class ServiceParameters(StrictModel):
    max_request_rate: float = Field(
        20.0, gt=0, description=f"Requests per second that each service accepts, after a burst of {MAX_REQUEST_BURST}."
    )


class RateLimiter:
    """A token bucket that refills in real time."""

    def __init__(self, rate_hz: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate_hz = rate_hz
        self._clock = clock
        self._token_count = float(MAX_REQUEST_BURST)
        self._refill_time_s = clock()

    def check_request(self) -> str | None:
        """Consume a token for one request, or return the reason for rejecting it."""
        previous_time_s, self._refill_time_s = self._refill_time_s, self._clock()
        elapsed_s = self._refill_time_s - previous_time_s
        self._token_count = min(self._token_count + elapsed_s * self._rate_hz, MAX_REQUEST_BURST)
        if self._token_count < 1:
            return f"requests are coming too fast: max_request_rate is {self._rate_hz:g} per second"
        self._token_count -= 1
        return None


def add_limited_service(node: BaseNode, service: ServiceSpec, handler: Callable[[Any, Any], Any]) -> None:
    """Serve `service` with limits on the rate and the size of requests.

    Args:
        node: Its parameter model must contain ServiceParameters.
        handler: A function or coroutine function of the request and the response. It may fill in the response, and
            returns the response's `message`. It rejects the request by raising WhynotError.
    """
    rate_limiter = RateLimiter(node.get_parameter("max_request_rate").value)

    async def handle_request(request: Any) -> Any:
        response = service.type.Response()
        if rejection_reason := rate_limiter.check_request() or _check_request_size(request):
            response.message = rejection_reason
            node.diagnostics.warn(f"Refusing calls of '{service.name}': {rejection_reason}")
            return response
        try:
            result = handler(request, response)
            response.message = await result if isawaitable(result) else result
            response.success = True
            node.get_logger().info(response.message)
        except (WhynotError, OSError) as error:  # An OSError, such as a full disk, is not a bug either.
            response.message = str(error)[:_MAX_ERROR_MESSAGE_LENGTH]
            node.get_logger().warning(f"Refusing a call of '{service.name}': {response.message}")
        return response

    node.add_service(service, handle_request)


def _check_request_size(request: Any) -> str | None:
    for field in request.get_fields_and_field_types():
        value = getattr(request, field)
        max_length, unit = (MAX_TEXT_LENGTH, "characters") if isinstance(value, str) else (MAX_VERTEX_COUNT, "points")
        if isinstance(value, str | list) and len(value) > max_length:
            return f"'{field}' may have at most {max_length:,} {unit}, not {len(value):,}"
    return None
