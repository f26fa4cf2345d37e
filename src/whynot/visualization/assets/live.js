// The live page's entry point. It renders the robot's latest state, and turns the operator's input into commands.

const MESSAGE_DURATION_MS = 8000;
const VIEW_PADDING_M = 4;
const IDLE_VIEW_PADDING_M = 15; // Leaves room to set a goal in unseen space.
const NO_DECISION = { decision_id: null, goal: null, order: [], subgoals: [], advice: [] };
const STATE_TITLES = {
  idle: "Idle",
  exploring: "Driving",
  approaching: "Driving to the goal",
  recovering: "Driving to look again",
  asking: "Asking the way",
  plan_only: "Planning only",
  succeeded: "Arrived",
  failed: "Gave up",
  canceled: "Cancelled",
  unknown: "State unknown",
};

let answer = null; // The response to the open query. It has its own decision, since the robot has moved on.
let queryCount = 0;
let messageTimer, previousRobot, fittedTrip;

const mapView = new MapView({ canRotate: false });
const confirmation = new Confirmation(render);
const tools = new MapTools(mapView.viewport, confirmGoal, render);
const listView = { render: renderLists };
const page = new Page([mapView, new PanelView(createOverview, createAnswerActions), new PanoramaView(), listView], {
  onQuery: querySubgoal,
  keyBindings: {
    Escape() {
      if (confirmation.pending) confirmation.dismiss();
      else if (tools.activeTool) tools.select(null);
      else page.closeAnswer();
    },
  },
});
const connection = new Connection(render);

// Commands

function showMessage(text, isError = false) {
  setChildren(getElement("message"), text).classList.toggle("error", isError);
  clearTimeout(messageTimer);
  if (!isError) messageTimer = setTimeout(() => setChildren(getElement("message")), MESSAGE_DURATION_MS);
}

/** Sends a command and shows its result. Returns the response, or null if the command failed. */
async function runCommand(name, fields) {
  showMessage("");
  try {
    const response = await connection.sendCommand(name, fields);
    if (response.message) showMessage(response.message);
    return response;
  } catch (error) {
    showMessage(error.message, true);
    return null;
  }
}

/** Runs a command once the operator has confirmed it. `request` may add a `goal` to preview and an `onSuccess`. */
function confirmCommand(name, fields, request) {
  showMessage("");
  confirmation.open({ ...request, onConfirm: async () => (await runCommand(name, fields)) && request.onSuccess?.() });
}

function confirmGoal(position) {
  const { pose, goal } = connection.robot;
  const distance = pose ? `, ${formatMeters(Math.hypot(position[0] - pose[0], position[1] - pose[1]))} away` : "";
  const text = `Drive to (${position.map((value) => value.toFixed(1)).join(", ")})${distance}?`;
  const request = {
    text: goal ? `${text} This replaces the present goal.` : text,
    label: "Drive there",
    goal: position,
  };
  confirmCommand("set_goal", { position }, { ...request, onSuccess: () => tools.select(null) });
}

function confirmReply(reply) {
  const request = { text: `Reply “${reply}”? The robot then drives on.`, label: "Send reply" };
  const fields = { question: connection.robot.question.number, reply };
  confirmCommand("reply", fields, { ...request, onSuccess: () => getElement("reply-form").reset() });
}

/** Opens the answer about a subgoal: in the latest decision if that has it, or else in the one that is shown. */
async function querySubgoal(subgoalId) {
  const queryIndex = ++queryCount;
  let response = null;
  if (subgoalId !== null) {
    const latest = connection.robot.decision;
    const { decision_id: decision } = latest && findSubgoal(latest, subgoalId) ? latest : page.state.frame;
    response = await runCommand("why_not", { subgoal: subgoalId, decision });
  }
  if (queryIndex !== queryCount) return; // A later query has superseded this one.
  answer = response;
  render();
  if (answer) page.revealAnswer();
}

// By the `data-action` of a button, whose `data-value` is the argument. Only what restricts the robot is unconfirmed.
const ACTIONS = {
  pause: () => stopRobot("pause"),
  cancel: () => stopRobot("cancel"),
  resume: () => confirmCommand("resume", {}, { text: "Resume? The robot may move at once.", label: "Resume" }),
  reply: confirmReply,
  accept() {
    const fields = { subgoal: answer.subgoal, decision: answer.decision.decision_id };
    const text = `Send the robot to ${formatName({ id: answer.subgoal })}? That lasts for this trip.`;
    confirmCommand("accept", fields, { text, label: "Go that way", onSuccess: () => page.closeAnswer() });
  },
  undo(id) {
    const request = { text: `Undo intervention ${id}? The robot may turn around.`, label: "Undo" };
    confirmCommand("undo", { intervention: Number(id) }, request);
  },
  async addZone() {
    if (await runCommand("add_zone", { name: getElement("zone-name").value, polygon: tools.corners }))
      tools.select(null);
  },
  removeZone(name) {
    const request = { text: `Remove the zone “${name}”? The robot may then drive there.`, label: "Remove zone" };
    confirmCommand("remove_zone", { name }, request);
  },
  toggleTool(tool = null) {
    showMessage("");
    confirmation.dismiss();
    tools.select(tool === tools.activeTool ? null : tool);
  },
  removeCorner: () => tools.removeCorner(),
  showDiagnostics: () => getElement("diagnostics").focus(),
};

function stopRobot(commandName) {
  runCommand(commandName);
  confirmation.dismiss();
}

// Rendering

function render() {
  const { robot, isConnected } = connection;
  renderHeader();
  if (!robot) return;
  const previous = previousRobot;
  previousRobot = robot;
  const isNewTrip = robot.trip !== previous?.trip;
  const isNewQuestion = robot.question?.number !== previous?.question?.number;
  if (isNewTrip || !robot.goal) answer = null;
  if (!isConnected || isNewTrip || isNewQuestion) confirmation.dismiss(); // It was about another situation.
  tools.render();
  const frame = { ...(answer?.decision ?? robot.decision ?? NO_DECISION), ...pickLiveFields(robot) };
  const queried = answer && Object.assign(findSubgoal(frame, answer.subgoal), pickAnswerFields(answer));
  getElement("panorama").hidden = !robot.panorama;
  const importantIds = selectImportantIds(frame, queried, robot.question);
  updateView(robot, frame, importantIds);
  page.render({
    frame,
    queried,
    robot,
    shownIds: getElement("show-all").checked ? null : importantIds,
    layers: { "map-keepouts": robot.keepout_mask },
    shapes: [
      ...robot.zones.map(({ outline }) => ({ className: "zone", points: [...outline, outline[0]] })),
      { className: "traveled-path", points: robot.traveled_path },
    ],
    topShapes: [{ className: "zone draft", points: [...tools.corners, ...tools.corners.slice(0, 1)] }],
    markers: [
      ...tools.corners.map((position) => ({ className: "draft-point", position })),
      ...robot.zones.map(({ name, outline }) => ({ position: outline[0], label: name })),
      confirmation.pending?.goal && {
        className: "draft-point",
        position: confirmation.pending.goal,
        label: "New goal",
      },
    ].filter(Boolean),
  });
  if (isNewQuestion && robot.question) getElement("question").scrollIntoView({ block: "nearest" });
}

const pickLiveFields = ({ pose, goal, map, planned_path, panorama }) => ({ pose, goal, map, planned_path, panorama });
const pickAnswerFields = ({ explanation, path }) => ({ explanation, path });

/** Returns the ids of the plans' first subgoals, the runner-up, and those that the answer or the question names. */
function selectImportantIds(frame, queried, question) {
  const planIds = [frame.order, queried?.explanation.order ?? []].map((order) =>
    order.slice(0, 1 + FALLBACK_SUBGOAL_COUNT),
  );
  const optionIds = question?.option_ids ?? [];
  return new Set([...planIds.flat(), rankAlternatives(frame)[0]?.id, queried?.id, ...optionIds]);
}

/** Keeps the robot, its plan and the goal in view, unless the operator has moved the map or is pointing at it. */
function updateView({ pose, goal, planned_path: path, trip }, frame, importantIds) {
  const { viewport } = mapView;
  if (!pose || viewport.isAdjusted || tools.activeTool) return;
  const subgoals = frame.subgoals.filter(({ id }) => importantIds.has(id));
  const points = [pose, goal, ...path, ...subgoals.map(({ position }) => position)].filter(Boolean);
  if (trip === fittedTrip && points.every((point) => viewport.isVisible(point))) return;
  fittedTrip = trip;
  viewport.fit(points, goal ? VIEW_PADDING_M : IDLE_VIEW_PADDING_M);
}

function renderHeader() {
  const { robot, isConnected, isAuthorized, stateAgeMs } = connection;
  let [title, reason, notice] = ["Connecting", "", ""];
  if (isConnected) {
    title = STATE_TITLES[robot.state] ?? robot.state[0].toUpperCase() + robot.state.slice(1);
    reason = robot.reason;
  } else if (!isAuthorized) {
    [title, notice] = ["No access", "This page needs the link that whynot gave when it started, with its token."];
  } else if (robot) {
    title = "Disconnected";
    notice = `No data for ${Math.round(stateAgeMs / 1000)} s. The robot may still be moving, even after Pause.`;
  }
  document.body.dataset.state = isConnected ? robot.state : "disconnected";
  setChildren(getElement("state"), title);
  setChildren(getElement("reason"), reason !== title && reason).title = reason;
  setChildren(getElement("notice"), notice).hidden = !notice;
  const faultCount = isConnected ? robot.diagnostics.length : 0;
  setChildren(getElement("fault-count"), `${faultCount} fault${faultCount === 1 ? "" : "s"}`).hidden = !faultCount;
  getElement("resume").disabled = !isConnected || !["paused", "holding", "plan_only"].includes(robot.state);
  document.querySelector("main").inert = getElement("tool-prompt").inert = !isConnected;
}

const createActionButton = (action, value, label, className = "action") =>
  createHtml("button", { class: className, "data-action": action, "data-value": value }, label);

function createOverview(state) {
  const { robot, frame } = state;
  if (frame.decision_id !== null) return [createDecisionSummary(state), createAdviceNotes(frame)];
  if (robot.goal) return createHeading("Planning", "The robot has not made a decision yet.");
  return createHeading("No trip is under way", "Choose Set goal, and then a point on the map.");
}

function createAnswerActions({ frame, queried, robot }) {
  const isOutdated = robot.decision && robot.decision.order[0] !== frame.order[0];
  return [
    queried.explanation.acceptable &&
      createHtml("p", {}, createActionButton("accept", "", "Accept: go this way", "action primary")),
    isOutdated && createHtml("p", { class: "advice" }, "The robot has changed its plan since this answer."),
  ];
}

function renderLists({ robot: { question, interventions, zones, diagnostics } }) {
  const createItem = (text, ...controls) => createHtml("p", { class: "item" }, createHtml("span", {}, text), controls);
  const setSection = (id, title, items) =>
    setChildren(getElement(id), items.length && [createHtml("h3", {}, title), items]);
  setSection(
    "interventions",
    "Interventions",
    interventions.map(({ id, text }) => createItem(`${id}: ${text}`, createActionButton("undo", id, "Undo"))),
  );
  setSection(
    "zones",
    "Keepout zones",
    zones.map(({ name }) => createItem(name, createActionButton("removeZone", name, "Remove"))),
  );
  const faults = diagnostics.map(({ name, message }) => createItem([createHtml("b", {}, `${name}: `), message]));
  setSection("diagnostics", "Diagnostics", faults.length ? faults : [createItem("No faults.")]);
  getElement("question").hidden = !question;
  if (!question) return;
  setChildren(
    getElement("question-text"),
    createHtml("h3", {}, `The robot's question ${question.number}`),
    createHtml("p", { class: "summary" }, question.text),
    createHtml("p", {}, question.why),
  );
  const replies = [...question.option_ids.map((id) => formatName({ id })), "I don't know"];
  setChildren(
    getElement("question-options"),
    replies.map((reply) => createActionButton("reply", reply, reply)),
  );
}

addEventListener("click", ({ target }) => {
  const { action, value } = target.closest("[data-action]")?.dataset ?? {};
  if (action) ACTIONS[action](value);
});
getElement("message").onclick = () => showMessage("");
getElement("show-all").onchange = render;
getElement("reply-form").onsubmit = (event) => {
  event.preventDefault();
  confirmReply(getElement("reply").value);
};
getElement("panorama").hidden = true;
renderHeader();
