// The side panel: the explanation or a summary of the decision, and each subgoal's estimates.

const MAX_PLAN_BADGE_COUNT = 5;

class PanelView {
  #queryKey;

  /** `createOverview(state)` fills the panel while no answer is open. `createActions(state)` follows a summary. */
  constructor(createOverview, createActions = () => null) {
    Object.assign(this, { createOverview, createActions });
    new ResizeObserver(() => this.#updatePinnedHeight()).observe(getElement("estimates"));
  }

  render(state) {
    const { frame, queried } = state;
    const content = queried ? createExplanation(state, this.createActions(state)) : this.createOverview(state);
    setChildren(getElement("explanation"), content);
    const rows = sortByPriority(state)
      .filter(isCandidate)
      .map((subgoal) => createEstimateRow(subgoal, state));
    getElement("estimates").hidden = !rows.length;
    setChildren(getElement("candidates"), rows);
    setChildren(getElement("excluded"), createExcludedGroups(state));
    this.pinnedRowCount = getAnswerSubgoals(state).filter(isCandidate).length;
    this.#updatePinnedHeight();
    const queryKey = queried && `${frame.decision_id} ${queried.id}`;
    if (queryKey !== this.#queryKey) getElement("explanation").scrollTop = 0;
    if (queryKey && queryKey !== this.#queryKey) getElement("lists").scrollTop = 0;
    this.#queryKey = queryKey;
  }

  /** Reserves room for the table's first rows, which the answer concerns. */
  #updatePinnedHeight() {
    const lastRow = getElement("candidates").rows[this.pinnedRowCount - 1];
    getElement("lists").style.setProperty(
      "--pinned-height",
      lastRow ? `${lastRow.offsetTop + lastRow.offsetHeight}px` : "",
    );
  }
}

function createBadgeButton(subgoal, state) {
  const attributes = { ...getBadgeAttributes(subgoal, state), "aria-label": `Ask about ${formatName(subgoal)}` };
  return createHtml("button", attributes, String(subgoal.id));
}

const createHeading = (title, text) => [createHtml("h2", {}, title), createHtml("p", { class: "summary" }, text)];
const createQuote = (text) => createHtml("q", {}, createHtml("bdi", {}, text));
const createAdviceNotes = ({ advice }) =>
  advice.map((text) => createHtml("p", { class: "advice" }, "Told earlier: ", createQuote(text)));

/** Returns what the decision chose, with buttons that query the choice and the runner-up. */
function createDecisionSummary(state) {
  const { frame } = state;
  const { order, expected_cost: costM, no_path_reason: noPathReason } = frame;
  if (costM === null) {
    const reason = noPathReason ?? "it has no subgoal to try";
    return createHeading("No way to the goal is left", `The robot stops: ${reason}.`);
  }
  const chosen = findSubgoal(frame, order[0]);
  const queryButtons = [rankAlternatives(frame)[0], chosen]
    .filter(Boolean)
    .map((subgoal) =>
      createHtml("button", { class: "query", "data-subgoal": subgoal.id }, formatQuery(subgoal, state)),
    );
  return [
    chosen
      ? createHeading(`Heading for ${formatName(chosen)}`, `The robot expects to drive ${formatMeters(costM)} more.`)
      : createHeading("The way to the goal is known", `${formatMeters(costM)} to go, through space already seen.`),
    queryButtons.length && [
      createHtml("p", {}, "Subgoals are ways into unseen space. Select any one to ask why the robot is not taking it."),
      createHtml("p", { class: "queries" }, queryButtons),
    ],
    chosen && createPlanRow("actual", "Plan", order, state),
  ];
}

const formatQuery = (subgoal, { frame }) => `Why ${subgoal.id === frame.order[0] ? "" : "not "}${formatName(subgoal)}?`;

function createExplanation(state, actions) {
  const { frame, queried } = state;
  const { summary, text, order: counterfactualOrder } = queried.explanation;
  return [
    createHtml("button", { id: "close", "aria-label": "Close the answer", title: "Close (Esc)" }, "×"),
    createHtml("h2", {}, formatQuery(queried, state)),
    createHtml("p", { id: "explanation-summary", class: "summary" }, joinNumbersToUnits(summary)),
    actions,
    createHtml("p", { id: "explanation-text" }, joinNumbersToUnits(text)),
    frame.order.length && createPlanRow("actual", "Plan", frame.order, state),
    counterfactualOrder.length && createPlanRow("counterfactual", "Changed plan", counterfactualOrder, state),
    frame.saliency && createSaliencyFigure(state),
  ];
}

/** Returns the caption and the panorama heatmap of the explanation's saliency. MapView draws the map heatmap. */
function createSaliencyFigure(state) {
  const { frame, queried } = state;
  const saliency = getSaliency(state);
  if (!saliency) {
    const command = `whynot why-not RECORDING ${queried.id} --decision ${frame.decision_id} --evidence FILE.png`;
    return isCandidate(queried) && createHtml("p", {}, "For the evidence, run ", createHtml("code", {}, command));
  }
  const { image, x_fraction: xFraction } = saliency.panorama ?? {};
  const badge = createBadgeButton(findSubgoal(frame, saliency.subgoal), state);
  if (image) badge.style.left = `clamp(12px, ${100 * xFraction}%, 100% - 12px)`;
  return createHtml(
    "figure",
    { id: "saliency" },
    createHtml("h3", {}, "Evidence"),
    image &&
      createHtml("div", {}, createHtml("img", { src: image, alt: "The picture that it was judged from" }), badge),
    createHtml("figcaption", {}, saliency.text),
  );
}

/** Prevents a line break between a number and its unit or "Subgoal". */
const joinNumbersToUnits = (text) =>
  text
    .split(/(Subgoal \d+|[\d.]+ m\b)/)
    .map((part, index) => (index % 2 ? createHtml("span", { class: "nowrap" }, part) : part));

function createPlanRow(kind, label, order, state) {
  const subgoals = order.slice(0, MAX_PLAN_BADGE_COUNT).map((id) => findSubgoal(state.frame, id));
  return createHtml(
    "p",
    { class: `plan ${kind}` },
    createHtml("span", {}, label),
    subgoals.map((subgoal) => createBadgeButton(subgoal, state)),
    order.length > MAX_PLAN_BADGE_COUNT && "…",
  );
}

function createEstimateRow(subgoal, state) {
  const createCell = (property, formatValue = (lengthM) => lengthM.toFixed(1)) => {
    const change = getChanges(subgoal, state).find((change) => change.property === property);
    return createHtml(
      "td",
      {},
      formatValue(change?.before ?? subgoal[property]),
      change && createHtml("mark", {}, `→ ${formatValue(change.after)}`),
    );
  };
  return createHtml(
    "tr",
    { class: getRole(subgoal, state), "data-subgoal": subgoal.id },
    createHtml("th", { scope: "row" }, createBadgeButton(subgoal, state)),
    createCell("p_success", formatPercent),
    ["robot_distance", "success_cost", "exploration_cost", "cost_if_first"].map((property) => createCell(property)),
  );
}

/** Returns the excluded subgoals, under one heading for each exclusion reason. */
function createExcludedGroups(state) {
  const excluded = getShownSubgoals(state).filter((subgoal) => !isCandidate(subgoal));
  const createGroup = (reason) => [
    createHtml("h3", {}, `Set aside: ${reason.replaceAll("_", " ")}`),
    createHtml(
      "p",
      {},
      excluded.filter((subgoal) => subgoal.reason === reason).map((subgoal) => createBadgeButton(subgoal, state)),
    ),
  ];
  return [...new Set(excluded.map((subgoal) => subgoal.reason))].map(createGroup);
}
