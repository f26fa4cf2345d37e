// The timeline view: a slider over a chart of the expected cost against the distance traveled.

const CHART_MARGIN_PX = { left: 52, right: 10, top: 6, bottom: 27 }; // report.css aligns the slider with these.
const PLAYBACK_PERIOD_MS = 280;
const PIN_SPACING_PX = 30;

const filterByFrame = (events, frame) => events.filter((event) => event.frame_decision_id === frame.decision_id);

/** Returns the ascending `positions`, moved so that they are `spacing` apart and between `min` and `max`. */
function spreadPositions(positions, spacing, min, max) {
  let previous = -Infinity;
  return positions.map((position, index) => {
    const limit = max - (positions.length - 1 - index) * spacing;
    return (previous = Math.min(Math.max(position, min, previous + spacing), limit));
  });
}

class TimelineView {
  #playbackTimer = null;
  #pins;

  /** Calls `onSelect(frame, subgoalId)` to change frame. A null id closes the explanation, and undefined keeps it. */
  constructor(trip, onSelect) {
    Object.assign(this, { trip, onSelect });
    const slider = getElement("slider");
    slider.max = this.lengthM = Math.max(trip.length_m, 0.01);
    slider.oninput = () => this.seek(minBy(trip.frames, (frame) => Math.abs(frame.distance_m - slider.valueAsNumber)));
    getElement("play").onclick = () => this.togglePlayback();
    this.#pins = trip.frames.flatMap((frame) => [
      ...filterByFrame(trip.questions, frame).map(({ number, question }) =>
        this.#createPin(frame, "pin", "?", `Question ${number}: ${question}`),
      ),
      ...filterByFrame(trip.interventions, frame).map(({ id, text }) =>
        this.#createPin(frame, "pin accepted", "!", `Intervention ${id}: ${text}`),
      ),
    ]);
    getElement("pins").append(...this.#pins.map(({ button }) => button));
    new ResizeObserver(() => this.#drawChart()).observe(getElement("track"));
  }

  render({ frame }) {
    this.frame = frame;
    getElement("slider").value = frame.distance_m;
    const frameLabel = setChildren(
      getElement("frame-label"),
      createHtml("strong", {}, `Decision ${frame.decision_id}`),
      ` after ${formatMeters(frame.distance_m)}`,
      this.#isAtEnd && this.trip.outcome.state !== "unknown" && ` · ${this.trip.outcome.title}`,
    );
    getElement("slider").setAttribute("aria-valuetext", frameLabel.textContent);
    this.#drawChart();
  }

  seek(frame, subgoalId) {
    this.pause();
    this.onSelect(frame, subgoalId);
  }

  seekBy(frameOffset) {
    this.seek(this.#getFrameAtOffset(frameOffset));
  }

  togglePlayback() {
    if (this.#playbackTimer) return this.pause();
    if (this.#isAtEnd) this.onSelect(this.trip.frames[0]);
    this.#playbackTimer = setInterval(() => {
      this.onSelect(this.#getFrameAtOffset(1));
      if (this.#isAtEnd) this.pause();
    }, PLAYBACK_PERIOD_MS);
    getElement("play").setAttribute("aria-label", "Pause");
  }

  pause() {
    clearInterval(this.#playbackTimer);
    this.#playbackTimer = null;
    getElement("play").setAttribute("aria-label", "Play");
  }

  get #isAtEnd() {
    return this.frame === this.trip.frames.at(-1);
  }

  /** The robot is stationary while it asks, so the slider alone could not select these frames. */
  #createPin(frame, className, symbol, title) {
    const button = createHtml("button", { class: className, title, "aria-label": title }, symbol);
    button.onclick = () => {
      this.seek(frame, null);
      getElement("explanation").scrollIntoView({ block: "nearest" });
    };
    return { frame, button };
  }

  /** Lays the pins out in as few rows as keep them apart, and returns the x coordinate of each. */
  #layOutPins(toX, width) {
    const rowLength = Math.max(1, Math.floor(width / PIN_SPACING_PX));
    const rowCount = Math.ceil(this.#pins.length / rowLength);
    getElement("pins").style.height = `${rowCount * PIN_SPACING_PX}px`;
    return Array.from({ length: rowCount }).flatMap((_, row) => {
      const pins = this.#pins.slice(row * rowLength, (row + 1) * rowLength);
      const anchors = pins.map(({ frame }) => toX(frame.distance_m));
      const positions = spreadPositions(anchors, PIN_SPACING_PX, PIN_SPACING_PX / 2, width - PIN_SPACING_PX / 2);
      pins.forEach(({ frame, button }, index) => {
        Object.assign(button.style, { left: `${positions[index]}px`, top: `${row * PIN_SPACING_PX}px` });
        button.setAttribute("aria-current", frame === this.frame);
      });
      return positions;
    });
  }

  #getFrameAtOffset(offset) {
    const { frames } = this.trip;
    return frames[clamp(frames.indexOf(this.frame) + offset, 0, frames.length - 1)];
  }

  #drawChart() {
    const { clientWidth: width, clientHeight: height } = getElement("track");
    const { left, right, top, bottom } = CHART_MARGIN_PX;
    const { trip } = this;
    const framesWithCost = trip.frames.filter((frame) => frame.expected_cost !== null);
    const totalDistanceM = trip.outcome.state === "succeeded" ? trip.length_m : 0;
    const maxCostM = Math.max(1, totalDistanceM, ...framesWithCost.map((frame) => frame.expected_cost));
    const toX = (distanceM) => left + (distanceM / this.lengthM) * (width - left - right);
    const toY = (costM) => top + (1 - costM / maxCostM) * (height - top - bottom);
    const toPoint = (frame) => [toX(frame.distance_m), toY(frame.expected_cost)];
    const getTicks = (end, step) => Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
    const createTickLabel = (className, value, position) =>
      createSvg("text", { class: className, ...position }, `${+value.toPrecision(6)} m`);
    const createHorizontalLine = (className, costM, endDistanceM) =>
      createSegment(className, [toX(0), toY(costM)], [toX(endDistanceM), toY(costM)]);
    const createVerticalLine = (className, distanceM, topPx) =>
      createSegment(className, [toX(distanceM), toY(0)], [toX(distanceM), topPx]);
    const curve = framesWithCost.map(toPoint);
    const switchFrames = trip.frames.filter(
      (frame, index) => index && frame.order[0] !== trip.frames[index - 1].order[0],
    );
    const { distance_m: distanceM, expected_cost: costM } = this.frame;
    setChildren(
      getElement("chart"),
      getTicks(maxCostM, computeTickStep(maxCostM / 1.6)).map((value) => [
        createHorizontalLine("gridline", value, this.lengthM),
        value > 0 && createTickLabel("cost", value, { x: left - 10, y: toY(value) }),
      ]),
      getTicks(0.98 * this.lengthM, computeTickStep((this.lengthM * 170) / width)).map((value) =>
        createTickLabel("distance", value, { x: toX(value), y: height - 6 }),
      ),
      curve.length && createPolyline("area", [[curve[0][0], toY(0)], ...curve, [curve.at(-1)[0], toY(0)]]),
      totalDistanceM && createSegment("remaining", [toX(0), toY(totalDistanceM)], [toX(totalDistanceM), toY(0)]),
      createPolyline("expected", curve),
      switchFrames.map((frame) => createVerticalLine("switch", frame.distance_m, toY(0) - 8)),
      this.#layOutPins(toX, width).map((x, index) =>
        createSegment("leader-line", [x, -4], [toX(this.#pins[index].frame.distance_m), toY(0)]),
      ),
      createHorizontalLine("rail", 0, this.lengthM),
      createHorizontalLine("rail elapsed", 0, distanceM),
      createVerticalLine("cursor", distanceM, 0),
      costM !== null && createSvg("circle", { class: "current-cost", cx: toX(distanceM), cy: toY(costM), r: 3.5 }),
      createSvg("circle", { class: "thumb", cx: toX(distanceM), cy: toY(0), r: 7 }),
    );
  }
}
