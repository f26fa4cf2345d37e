"""The live page's ASGI application: the page at `/`, and an API under `/api` that requires the token."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from whynot.errors import InvalidStateError, WhynotError
from whynot.io import parse_json, validate_model
from whynot.keepout.overlay import apply_keepouts
from whynot.live import commands
from whynot.live.robot import UNKNOWN_STATE, LiveRobot, Loader, RobotSnapshot
from whynot.live.state_encoder import StateEncoder
from whynot.mapping.planning_map import PlanningMap
from whynot.planning.decision import Decision
from whynot.terminal import escape_controls
from whynot.visualization.pages import render_page
from whynot.visualization.serialization import Json, plan_simplified_path, serialize_decision, serialize_explanation

MAX_STATE_AGE_S = 3.0  # A command that can move the robot is rejected if the page's state is older.
_ROBOT_TIMEOUT_S = 10.0
_MAX_BODY_BYTES = 200_000
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page has the rest, but cannot declare this itself.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(robot: LiveRobot, robot_name: str, token: str, allowed_hosts: Sequence[str]) -> Starlette:
    """Return the application. `allowed_hosts` are the accepted values of the Host header, or "*"."""
    html = render_page("live", robot_name=robot_name)
    api = _Api(robot)

    async def get_page(request: Request) -> Response:
        """Return the page, which holds no data. It reads the token from its URL's fragment, which is never sent."""
        _validate_origin(request)
        return HTMLResponse(html, headers=_RESPONSE_HEADERS)

    def make_endpoint(handle_request: Callable[[Request], Awaitable[Json]]) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            _validate_origin(request)
            _validate_token(request, token)
            try:
                async with asyncio.timeout(_ROBOT_TIMEOUT_S):
                    return JSONResponse(await handle_request(request), headers=_RESPONSE_HEADERS)
            except WhynotError as error:
                raise HTTPException(HTTPStatus.CONFLICT, str(error), _RESPONSE_HEADERS) from error
            except TimeoutError as error:
                message = f"The robot did not respond within {_ROBOT_TIMEOUT_S:g} s, and may not have received this."
                raise HTTPException(HTTPStatus.GATEWAY_TIMEOUT, message) from error

        return respond

    return Starlette(
        routes=[
            Route("/", get_page),
            Route("/api/state", make_endpoint(api.get_state)),
            Route("/api/{name}", make_endpoint(api.run_command), methods=["POST"]),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)],
        max_body_size=_MAX_BODY_BYTES,
    )


class _Api:
    """Encodes in worker threads, so that a large map does not delay a pause."""

    def __init__(self, robot: LiveRobot) -> None:
        self._robot = robot
        self._encoder = StateEncoder()

    async def get_state(self, request: Request) -> Json:
        try:
            since_s = float(request.query_params.get("since_s", 0))
        except ValueError as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "since_s must be a number") from error
        return await asyncio.to_thread(self._encoder.encode_state, await self._robot.get_snapshot(), since_s)

    async def run_command(self, request: Request) -> Json:
        command = await _parse_command(request)
        if isinstance(command, commands.WhyNot):
            return await self._explain_subgoal(command)
        if command.can_move_robot:
            _validate_freshness(command, await self._robot.get_snapshot())
        return {"message": await self._robot.execute_command(command)}

    async def _explain_subgoal(self, query: commands.WhyNot) -> Json:
        decision, explanation = await self._robot.explain_subgoal(query.subgoal, query.decision)
        load_map = (await self._robot.get_snapshot()).load_map
        return {
            "subgoal": query.subgoal,
            "decision": serialize_decision(decision),
            "explanation": serialize_explanation(explanation),
            "path": load_map and await asyncio.to_thread(_plan_path, load_map, decision, query.subgoal),
        }


def _plan_path(load_map: Loader[PlanningMap], decision: Decision, subgoal_id: int) -> list | None:
    """Return the path from the robot's present position to a subgoal of `decision`, or None if there is none."""
    planning_map, position = apply_keepouts(load_map(), decision.off_limits), decision.positions.get(subgoal_id)
    return plan_simplified_path(planning_map, position) if position and planning_map.is_reachable(position) else None


async def _parse_command(request: Request) -> commands.ControlCommand | commands.WhyNot:
    if (command_type := commands.COMMAND_TYPES.get(request.path_params["name"])) is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"the commands are {', '.join(commands.COMMAND_TYPES)}")
    try:
        return validate_model(command_type, parse_json(await request.body() or "{}"))
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, escape_controls(f"invalid request: {error}")) from error


def _validate_freshness(command: commands.Command, snapshot: RobotSnapshot) -> None:
    """Reject a command that was delayed on its way, or that was given on an outdated page."""
    if not 0 <= time.monotonic() - command.state_time_s <= MAX_STATE_AGE_S:
        raise InvalidStateError(f"The command was ignored, since the page's state is over {MAX_STATE_AGE_S:g} s old.")
    if command.trip != snapshot.trip_id:
        raise InvalidStateError("The command was ignored, since another trip has begun.")
    if snapshot.state == UNKNOWN_STATE:  # DDS would deliver the command whenever the planner returns.
        raise InvalidStateError("The command was ignored, since the planner is not responding.")


def _validate_origin(request: Request) -> None:
    origin = request.headers.get("origin")
    if origin is not None and origin not in (f"{scheme}://{request.headers['host']}" for scheme in ("http", "https")):
        raise HTTPException(HTTPStatus.FORBIDDEN, "requests from another origin are rejected")


def _validate_token(request: Request, token: str) -> None:
    if not secrets.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
        raise HTTPException(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong", {"WWW-Authenticate": "Bearer"})
