// The helpers that all views share. Text enters the page only as text nodes.
//
// Every view has `render(state)`. The state has these fields, of which the last five are optional:
//   frame       A decision as serialization.py writes it, with the robot's pose, map, planned_path and panorama.
//   queried     The subgoal whose answer is open, with its `explanation` and `path`.
//   shownIds    The set of subgoal ids to draw; by default, all.
//   layers      Map images, by the id of their element.
//   shapes      Polylines below the plan, as {className, points}.
//   topShapes   Polylines above the plan.
//   markers     Points with a label, as {className, position, label}.

const PALETTE = JSON.parse(document.getElementById("palette").textContent);

const LARGE_BADGE_HEIGHT_PX = 26; // Both heights include the ring.
const SMALL_BADGE_HEIGHT_PX = 20;

const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const minBy = (items, getKey) => items.reduce((best, item) => (getKey(item) < getKey(best) ? item : best));
const findSubgoal = (frame, id) => frame.subgoals.find((subgoal) => subgoal.id === id);
const isCandidate = (subgoal) => !subgoal.reason;
const getRole = ({ id }, { frame, queried }) =>
  id === frame.order[0] ? "chosen" : id === queried?.id ? "queried" : "";
const getChanges = ({ id }, { queried }) =>
  queried?.explanation.changes.filter((change) => change.subgoal === id) ?? [];
const getShownSubgoals = ({ frame, shownIds }) => frame.subgoals.filter(({ id }) => shownIds?.has(id) ?? true);
const getSaliency = ({ frame, queried }) => frame.saliency?.[frame.saliency_index_by_subgoal[queried?.id]];

const formatName = ({ id }) => `Subgoal ${id}`;
const formatPercent = (probability) => `${clamp(Math.round(100 * probability), 1, 99)}%`; // No estimate is certain.
const formatMeters = (lengthM) => `${lengthM.toFixed(1)} m`;

/** Returns the largest step of 1, 2 or 5 times a power of ten that is at most `maxStep`. */
function computeTickStep(maxStep) {
  const power = 10 ** Math.floor(Math.log10(maxStep));
  return power * ([5, 2].find((factor) => factor * power <= maxStep) ?? 1);
}

function initElement(element, { style, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  return setChildren(element, children);
}

/**
 * Replaces the children of `element`, unless the new ones are equal, so that focus and text selection survive.
 * Nested arrays are flattened, and falsy children are dropped.
 */
function setChildren(element, ...children) {
  const nodes = children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : new Text(child)));
  const oldNodes = element.childNodes;
  const isUnchanged =
    nodes.length === oldNodes.length && nodes.every((node, index) => node.isEqualNode(oldNodes[index]));
  if (!isUnchanged) element.replaceChildren(...nodes);
  return element;
}

const createHtml = (tag, attributes, ...children) => initElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes, ...children) =>
  initElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createPolyline = (className, points) => createSvg("polyline", { class: className, points: points.join(" ") });
const createSegment = (className, start, end) => createPolyline(className, [start, end]);

/** Replaces the image in `container` only after the new one is decoded, so that nothing flickers. */
async function showImage(container, url, onShown = () => {}) {
  if (container.requestedUrl === url) return;
  container.requestedUrl = url;
  const image = url && createHtml("img", { src: url, alt: "", draggable: false });
  await image?.decode();
  if (container.requestedUrl !== url) return;
  setChildren(container, image);
  onShown();
}

/** Returns the attributes of a subgoal's badge. A click on any element with `data-subgoal` queries that subgoal. */
function getBadgeAttributes(subgoal, state) {
  const probability = subgoal.p_success;
  const colors = {
    "--fill": PALETTE[Math.round(100 * probability)],
    "--number": probability < 0.55 ? "#fff" : "#111",
  };
  return {
    class: `badge ${isCandidate(subgoal) ? "" : "excluded"} ${getRole(subgoal, state)}`,
    style: isCandidate(subgoal) ? colors : {},
    "data-subgoal": subgoal.id,
  };
}

const getBadgeSize = (subgoal, height) => [Math.max(1, 0.28 * String(subgoal.id).length + 0.4) * height, height];

function createBadge(subgoal, [x, y], [width, height], state) {
  const createRoundedRect = (className, inset) => {
    const size = { width: width - 2 * inset, height: height - 2 * inset };
    const corner = { x: -size.width / 2, y: -size.height / 2 };
    return createSvg("rect", { class: className, ...corner, ...size, rx: size.height / 2 });
  };
  const summary = isCandidate(subgoal) ? formatPercent(subgoal.p_success) : "set aside";
  return createSvg(
    "g",
    { ...getBadgeAttributes(subgoal, state), transform: `translate(${x} ${y})` },
    createSvg("title", {}, `${formatName(subgoal)}: ${summary}`),
    createRoundedRect("ring", 0.5),
    createRoundedRect("face", height / 13),
    createSvg("text", { "font-size": 0.46 * height }, String(subgoal.id)),
  );
}

function createGoalMarker(center) {
  const rings = [9, 4].map((r) => createSvg("circle", { r }));
  const title = createSvg("title", {}, "The goal");
  return createSvg("g", { class: "goal", transform: `translate(${center})` }, title, rings);
}

/** Returns the subgoals that the open answer concerns: the chosen one, the queried one, and any that it changes. */
function getAnswerSubgoals(state) {
  const { frame, queried } = state;
  const isConcerned = (subgoal) => getRole(subgoal, state) || getChanges(subgoal, state).length;
  return queried ? frame.subgoals.filter(isConcerned) : [];
}

/** Returns the shown subgoals: those that the open answer concerns, and then the others in the planned order. */
const sortByPriority = (state) => [...new Set([...getAnswerSubgoals(state), ...getShownSubgoals(state)])];

/** Returns the candidates other than the chosen one, from the lowest `cost_if_first`. */
const rankAlternatives = (frame) =>
  frame.subgoals
    .filter((subgoal) => isCandidate(subgoal) && subgoal.id !== frame.order[0])
    .sort((first, second) => first.cost_if_first - second.cost_if_first);
