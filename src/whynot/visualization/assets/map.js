// The map view: the occupancy grid, the paths, the plans, and the subgoals with their counterfactual changes.

const FALLBACK_SUBGOAL_COUNT = 2; // Drawn after a plan's first subgoal. The table lists all of them.
const ZOOM_BUTTON_FACTOR = 1.6;
const LAYER_IDS = ["final-map", "current-map", "map-keepouts", "map-saliency"];
const MAX_BADGE_OFFSET_PX = 120;
const MAX_UNRELATED_BADGE_OFFSET_PX = 36; // While an answer about other subgoals is open.
const MAX_PATH_AVOIDANCE_OFFSET_PX = 200;

class MapView {
  #mapByLayer = new Map();

  constructor({ canRotate }) {
    this.viewport = new Viewport(getElement("viewport"), () => this.state && this.#draw(), canRotate);
    getElement("zoom-in").onclick = () => this.viewport.zoomBy(ZOOM_BUTTON_FACTOR);
    getElement("zoom-out").onclick = () => this.viewport.zoomBy(1 / ZOOM_BUTTON_FACTOR);
    getElement("zoom-fit").onclick = () => this.viewport.resetView();
    getElement("color-bar").style.background = `linear-gradient(90deg, ${PALETTE})`;
  }

  render(state) {
    this.state = state;
    const maps = { "current-map": state.frame.map, "map-saliency": getSaliency(state)?.map, ...state.layers };
    for (const id of LAYER_IDS) this.#setLayerMap(getElement(id), maps[id]);
    this.#draw();
  }

  #setLayerMap(layer, map) {
    layer.hidden = !map;
    if (!map) return;
    layer.requestedMap = map; // A map that has only moved has the same image, and needs no decoding.
    if (this.#mapByLayer.get(layer)?.image === map.image) this.#mapByLayer.set(layer, map);
    showImage(layer, map.image, () => {
      this.#mapByLayer.set(layer, layer.requestedMap);
      this.#updateLayerTransforms();
    });
  }

  #updateLayerTransforms() {
    for (const [layer, { origin, resolution }] of this.#mapByLayer) {
      const cellSizePx = resolution * this.viewport.scale;
      const [cos, sin] = rotateVector([cellSizePx, 0], origin[2] + this.viewport.rotation);
      layer.firstChild.style.transform = `matrix(${[cos, -sin, -sin, -cos, ...this.viewport.worldToPixel(origin)]})`;
      layer.firstChild.style.imageRendering = cellSizePx > 2 ? "pixelated" : "auto";
    }
  }

  #draw() {
    const { frame, queried, shapes = [], topShapes = [], markers = [] } = this.state;
    const scaleBarM = computeTickStep(110 / this.viewport.scale);
    setChildren(getElement("scale-bar"), `${scaleBarM} m`).style.width = `${scaleBarM * this.viewport.scale}px`;
    setChildren(getElement("axes"), this.viewport.rotation ? "x ↑  y ←" : "x →  y ↑");
    const layout = new LabelLayout(...this.viewport.size);
    for (const { offsetLeft, offsetTop, offsetWidth, offsetHeight } of ["zoom", "scale"].map(getElement)) {
      layout.reserveBox([offsetLeft + offsetWidth / 2, offsetTop + offsetHeight / 2], [offsetWidth, offsetHeight]);
    }
    const [robot, goal] = [frame.pose, frame.goal].map(
      (point) => point && layout.reserveBox(this.viewport.worldToPixel(point), [22, 22]),
    );
    const counterfactualOrder = queried?.explanation.order ?? [];
    const counterfactualPath = counterfactualOrder.length ? queried.path : null;
    for (const path of [frame.planned_path, counterfactualPath]) layout.reservePath(this.#toPixels(path ?? []));
    // Labels that are placed earlier get the better positions.
    const subgoalMarkers = this.#createSubgoalMarkers(layout);
    const createShape = ({ className, points }) => this.#createPath(className, points);
    setChildren(
      getElement("overlay"),
      shapes.map(createShape),
      this.#createPlan("actual", frame.order, frame.planned_path),
      this.#createPlan("counterfactual", counterfactualOrder, counterfactualPath),
      topShapes.map(createShape),
      goal && [createGoalMarker(goal), createMarkerLabel("Goal", goal, layout)],
      markers.map(({ className, position, label }) => {
        const [cx, cy] = this.viewport.worldToPixel(position);
        const circle = className && createSvg("circle", { class: className, cx, cy, r: 4.5 });
        return [circle, label && createMarkerLabel(label, [cx, cy], layout)];
      }),
      subgoalMarkers,
      robot && createRobotMarker(robot, frame.pose[2] + this.viewport.rotation),
    );
    this.#updateLayerTransforms();
  }

  #toPixels(points) {
    return points.map((point) => this.viewport.worldToPixel(point));
  }

  #createPath(className, points) {
    return createPolyline(className, this.#toPixels(points));
  }

  /** Returns `path`, which leads to the first subgoal of `order`, and arcs to its fallbacks. */
  #createPlan(kind, order, path) {
    const subgoals = order.slice(0, 1 + FALLBACK_SUBGOAL_COUNT).map((id) => findSubgoal(this.state.frame, id));
    const arcs = subgoals.slice(1).map((subgoal, index) => {
      const [start, end] = this.#toPixels([subgoals[index].position, subgoal.position]);
      const curvature = kind === "actual" ? 0.15 : 0.25;
      const control = [
        (start[0] + end[0]) / 2 - curvature * (end[1] - start[1]),
        (start[1] + end[1]) / 2 + curvature * (end[0] - start[0]),
      ];
      const opacity = 0.9 - 0.4 * index;
      return createSvg("path", { class: `fallback ${kind}`, d: `M${start}Q${control} ${end}`, opacity });
    });
    return [arcs, path?.length && this.#createPath(`planned-path ${kind}`, path)];
  }

  /**
   * Offsets an overlapping badge and adds a leader line. Where there is no room, leaves only a dot. The
   * subgoals of the open answer and their changes come first, and are drawn at the edge if they are out of view.
   */
  #createSubgoalMarkers(layout) {
    const [leaderLines, dots, badges] = [[], [], []];
    const addBadge = (subgoal, maxOffsetPx) => {
      const pixel = this.viewport.worldToPixel(subgoal.position);
      const isInView = layout.containsBox(pixel);
      const anchor = isInView ? pixel : this.viewport.clampToView(subgoal.position);
      const size = getBadgeSize(subgoal, isCandidate(subgoal) ? LARGE_BADGE_HEIGHT_PX : SMALL_BADGE_HEIGHT_PX);
      const center = layout.placeLabel(anchor, size, maxOffsetPx);
      const [cx, cy] = pixel;
      if (isInView) dots.push(createSvg("circle", { class: "dot", cx, cy, r: 2.5, "data-subgoal": subgoal.id }));
      if (!center) return anchor;
      leaderLines.push(isInView ? createSegment("leader-line", pixel, center) : createOffscreenArrow(center, pixel));
      badges.push(createBadge(subgoal, center, size, this.state));
      return center;
    };
    const answerSubgoals = getAnswerSubgoals(this.state);
    const changeLabels = this.#createChangeLabels(
      new Map(answerSubgoals.map((item) => [item, addBadge(item)])),
      layout,
    );
    const others = getShownSubgoals(this.state).filter(
      (subgoal) =>
        !answerSubgoals.includes(subgoal) && layout.containsBox(this.viewport.worldToPixel(subgoal.position)),
    );
    const maxOffsetPx = answerSubgoals.length ? MAX_UNRELATED_BADGE_OFFSET_PX : MAX_BADGE_OFFSET_PX;
    for (const subgoal of others) addBadge(subgoal, isCandidate(subgoal) ? maxOffsetPx : 0);
    return [leaderLines, dots, changeLabels, badges];
  }

  /** Returns a label for each changed subgoal. If any finds no room, lists all changes over the map instead. */
  #createChangeLabels(centersBySubgoal, layout) {
    const entries = [...centersBySubgoal]
      .map(([subgoal, center]) => ({ name: formatName(subgoal), changes: getChanges(subgoal, this.state), center }))
      .filter(({ changes }) => changes.length);
    const labels = entries.map((entry) => createChangeLabel(entry, layout));
    const doAllFit = labels.every(Boolean);
    const createItem = ({ name, changes }) =>
      createHtml("li", {}, createHtml("b", {}, `${name} `), changes.map(({ label }) => label).join("; "));
    setChildren(getElement("change-list"), !doAllFit && entries.map(createItem));
    return doAllFit && [labels.map(({ leaderLine }) => leaderLine), labels.map(({ box }) => box)];
  }
}

function createRobotMarker(center, heading) {
  return createSvg(
    "g",
    { class: "robot", transform: `translate(${center}) rotate(${(-heading * 180) / Math.PI})` },
    createSvg("circle", { r: 10 }),
    createSvg("path", { d: "M6 0L-4 4.5L-2 0L-4 -4.5Z" }),
  );
}

function createOffscreenArrow(center, target) {
  const angleDeg = (Math.atan2(target[1] - center[1], target[0] - center[0]) * 180) / Math.PI;
  const transform = `translate(${center}) rotate(${angleDeg})`;
  return createSvg("path", { class: "offscreen-arrow", d: "M8 -10L21 0L8 10Z", transform });
}

function createMarkerLabel(text, [x, y], layout) {
  const center = layout.placeLabel([x, y - 19], [8 * text.length + 4, 15], 42);
  return center && createSvg("text", { class: "marker-label", x: center[0], y: center[1] }, text);
}

/** Returns a box that lists one subgoal's `changes` and a line from its badge, or null if the box does not fit. */
function createChangeLabel({ name, changes, center: anchor }, layout) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  const width = Math.max(...changes.map(({ label }) => context.measureText(label).width)) + 14;
  const height = 16 * changes.length + 22;
  const center = layout.placeBesidePaths(anchor, [width + 6, height + 6], MAX_PATH_AVOIDANCE_OFFSET_PX);
  if (!center) return null;
  const box = createSvg(
    "g",
    { class: "change-label", transform: `translate(${center})` },
    createSvg("rect", { x: -width / 2, y: -height / 2, width, height, rx: 5 }),
    createSvg("text", { class: "heading", y: 11 - height / 2 }, name),
    changes.map(({ label }, row) => createSvg("text", { y: 16 * row + 27 - height / 2 }, label)),
  );
  return { box, leaderLine: createSegment("leader-line counterfactual", anchor, center) };
}
