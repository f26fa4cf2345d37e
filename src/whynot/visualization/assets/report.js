// The trip report's entry point. Its state is a frame and, optionally, a queried subgoal. The URL holds that state as
// #decision=12&subgoal=3.

const URL_UPDATE_DELAY_MS = 200; // Browsers rate-limit history.replaceState.

const trip = JSON.parse(getElement("trip").textContent);
const lastFrame = trip.frames.at(-1);
let selection, urlUpdateTimer;

const mapView = new MapView({ canRotate: true });
const timeline = new TimelineView(trip, (frame, subgoalId = selection.queried?.id) => selectFrame(frame, subgoalId));
const views = [mapView, timeline, new PanelView(createOverview), getElement("panorama") && new PanoramaView()];
const page = new Page(views.filter(Boolean), {
  onQuery(subgoalId) {
    timeline.pause();
    selectFrame(selection.frame, subgoalId);
    if (selection.queried) page.revealAnswer();
  },
  onPress: () => timeline.pause(),
  keyBindings: {
    ArrowLeft: () => timeline.seekBy(-1),
    ArrowRight: () => timeline.seekBy(1),
    Home: () => timeline.seekBy(-Infinity),
    End: () => timeline.seekBy(Infinity),
    " ": () => timeline.togglePlayback(),
  },
});

/** Renders `frame`. The explanation is open if the frame has a subgoal with `subgoalId`. */
function selectFrame(frame, subgoalId) {
  if (frame !== selection?.frame) mapView.viewport.ensureVisible(frame.pose);
  selection = { frame, queried: findSubgoal(frame, subgoalId) };
  getElement("notice").hidden = true;
  renderSelection();
  const fragment = `#decision=${frame.decision_id}${selection.queried ? `&subgoal=${subgoalId}` : ""}`;
  clearTimeout(urlUpdateTimer);
  urlUpdateTimer = setTimeout(() => history.replaceState(null, "", fragment), URL_UPDATE_DELAY_MS);
}

function renderSelection() {
  const { frame, queried } = selection;
  const showFuture = getElement("show-final-map").checked;
  const pathIndex = frame.path_index;
  page.render({
    frame,
    queried,
    layers: { "final-map": showFuture && lastFrame.map },
    shapes: [
      { className: "future-path", points: showFuture ? trip.path.slice(pathIndex) : [] },
      { className: "traveled-path", points: trip.path.slice(0, pathIndex + 1) },
    ],
    topShapes: trip.other_paths.map(({ path }) => ({ className: "other-path", points: path })),
    markers: [{ className: "start", position: trip.path[0], label: "Start" }],
  });
}

/** Returns what happened in the frame, and then its decision or, in the last frame, the trip's outcome. */
function createOverview(state) {
  const { frame } = state;
  const questions = filterByFrame(trip.questions, frame);
  const isLast = frame === lastFrame;
  const hasEnded = isLast && trip.outcome.state !== "unknown";
  return [
    questions.map(createQuestionCard),
    filterByFrame(trip.interventions, frame).map(createInterventionCard),
    hasEnded ? createOutcome() : [createDecisionSummary(state), isLast && createHtml("p", {}, trip.outcome.text)],
    !questions.length && createAdviceNotes(frame),
  ];
}

function createOutcome() {
  const lengths = [{ name: "This trip", length_m: trip.length_m }, ...trip.other_paths];
  return [
    createHeading(trip.outcome.title, trip.outcome.text),
    lengths.map(({ name, description, length_m: lengthM }) =>
      createHtml("p", {}, createHtml("b", {}, `${name}: ${formatMeters(lengthM)}`), description && `, ${description}.`),
    ),
  ];
}

function createQuestionCard({ number, question, why, answer, reply }) {
  return createHtml(
    "div",
    { class: "question" },
    createHtml("h3", {}, `The robot's question ${number}`),
    createHtml("p", { class: "summary" }, question),
    createHtml("p", {}, why),
    createHtml("p", { class: "advice" }, answer === null ? "No answer" : ["Answer: ", createQuote(answer)]),
    createHtml("p", {}, reply),
  );
}

function createInterventionCard({ id, decision, subgoal, text }) {
  return createHtml(
    "div",
    { class: "intervention" },
    createHtml("h3", {}, `Intervention ${id}, at decision ${decision}`),
    createHtml("p", { class: "summary" }, `The operator accepted the answer about ${formatName({ id: subgoal })}.`),
    createHtml("p", {}, text),
  );
}

/** Applies the URL's fragment. If the report lacks its decision or subgoal, says so and opens the nearest frame. */
function loadSelectionFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const isLink = parameters.has("decision");
  const requestedIds = ["decision", "subgoal"].map((name) => parseInt(parameters.get(name), 10));
  const [decisionId, subgoalId] = isLink ? requestedIds : (trip.initial_query ?? [0]);
  const frame = minBy(trip.frames, (frame) => Math.abs(frame.decision_id - decisionId));
  selectFrame(frame, frame.decision_id === decisionId ? subgoalId : null);
  let notice;
  if (isLink && frame.decision_id !== decisionId) {
    notice = `This report omits decision ${parameters.get("decision")}, so it shows decision ${frame.decision_id}. `;
    notice += "The command whynot why-not answers about any recorded decision.";
  } else if (isLink && parameters.has("subgoal") && !selection.queried) {
    notice = `Decision ${decisionId} has no Subgoal ${parameters.get("subgoal")}.`;
  }
  setChildren(getElement("notice"), notice).hidden = !notice;
}

mapView.viewport.fit([
  ...trip.frames.flatMap((frame) => [frame.goal, ...frame.subgoals.map(({ position }) => position)]),
  ...[trip, ...trip.other_paths].flatMap(({ path }) => path),
]);
getElement("show-final-map").onchange = renderSelection;
addEventListener("hashchange", loadSelectionFromUrl);
loadSelectionFromUrl();
