// The world-to-pixel transform of the map, and the drag, pinch, wheel and key input that changes it.

const MAX_SCALE_PX_PER_M = 200;
const MIN_EXTENT_M = 5;
const FIT_MARGIN_PX = 34;
const MIN_ROTATION_GAIN = 1.25; // The map is rotated by 90 degrees only if that enlarges it by this factor.
const MIN_ZOOM = 0.2;
const DRAG_THRESHOLD_PX = 6;
const KEY_PAN_STEP_PX = 40;
const PAN_DIRECTIONS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const rotateVector = ([x, y], angle) => [
  x * Math.cos(angle) - y * Math.sin(angle),
  x * Math.sin(angle) + y * Math.cos(angle),
];

class Viewport {
  #pointerPositions = new Map();
  #dragDistancePx = 0;
  isAdjusted = false; // Whether the user has panned or zoomed since the last fit.

  /** Every change calls `redraw`. With `canRotate`, the x axis points up if the fitted points are larger so. */
  constructor(element, redraw, canRotate) {
    Object.assign(this, { element, redraw, canRotate });
    this.fit([[0, 0]]);
    new ResizeObserver(() => {
      this.#updateSize();
      redraw();
    }).observe(element);
    element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#onPointerDown(event));
    element.addEventListener("pointermove", (event) => this.#onPointerMove(event));
    for (const eventType of ["pointerup", "pointercancel"]) {
      addEventListener(eventType, (event) => this.#pointerPositions.delete(event.pointerId));
    }
  }

  /** Pixels per meter. */
  get scale() {
    return this.zoom * this.fittedScale;
  }

  /** Whether the latest press moved the map, in which case its click is no tap. */
  get wasDragged() {
    return this.#dragDistancePx >= DRAG_THRESHOLD_PX;
  }

  /** Shows all `points` with `paddingM` around them, now and after `resetView`. The caller redraws. */
  fit(points, paddingM = 0) {
    const reduceAxes = (select) =>
      [0, 1].map((axis) => points.reduce((bound, point) => select(bound, point[axis]), points[0][axis]));
    const [lower, upper] = [reduceAxes(Math.min), reduceAxes(Math.max)];
    this.fittedCenter = lower.map((value, axis) => (value + upper[axis]) / 2);
    this.extent = lower.map((value, axis) => Math.max(upper[axis] - value + 2 * paddingM, MIN_EXTENT_M));
    Object.assign(this, { center: this.fittedCenter, zoom: 1, isAdjusted: false });
    this.#updateSize();
  }

  pixelToWorld([x, y]) {
    const offset = rotateVector([x - this.size[0] / 2, this.size[1] / 2 - y], -this.rotation);
    return this.center.map((value, axis) => value + offset[axis] / this.scale);
  }

  worldToPixel([x, y]) {
    const [right, up] = rotateVector([x - this.center[0], y - this.center[1]], this.rotation);
    return [this.size[0] / 2 + right * this.scale, this.size[1] / 2 - up * this.scale];
  }

  resetView() {
    Object.assign(this, { center: this.fittedCenter, zoom: 1, isAdjusted: false });
    this.redraw();
  }

  /** Pans by one step for an arrow `key`. */
  panByKey(key) {
    this.#panBy(PAN_DIRECTIONS[key].map((sign) => sign * KEY_PAN_STEP_PX));
    this.redraw();
  }

  /** Multiplies the zoom by `factor`, and keeps the world point under the pixel `anchor` fixed. */
  zoomBy(factor, anchor = this.size.map((side) => side / 2)) {
    const previousZoom = this.zoom;
    this.zoom = clamp(previousZoom * factor, MIN_ZOOM, Math.max(1, MAX_SCALE_PX_PER_M / this.fittedScale));
    this.#panBy(anchor.map((value, axis) => (value - this.size[axis] / 2) * (1 - this.zoom / previousZoom)));
    this.redraw();
  }

  /** Returns the pixel nearest to `point` that is clear of the view's edge. */
  clampToView(point) {
    const marginPx = FIT_MARGIN_PX / 2;
    return this.worldToPixel(point).map((value, axis) => clamp(value, marginPx, this.size[axis] - marginPx));
  }

  isVisible(point) {
    return String(this.clampToView(point)) === String(this.worldToPixel(point));
  }

  /** Centers the view on `point` if that is near the edge or outside it. The caller redraws. */
  ensureVisible(point) {
    if (!this.isVisible(point)) this.center = point.slice(0, 2);
  }

  getEventPosition(event) {
    const box = this.element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  #updateSize() {
    this.size = [this.element.clientWidth, this.element.clientHeight];
    const computeFittedScale = (extent) =>
      Math.min(...this.size.map((side, axis) => Math.max(side - 2 * FIT_MARGIN_PX, 1) / extent[axis]));
    const [uprightScale, rotatedScale] = [this.extent, [...this.extent].reverse()].map(computeFittedScale);
    const isRotated = this.canRotate && rotatedScale > MIN_ROTATION_GAIN * uprightScale;
    [this.rotation, this.fittedScale] = isRotated ? [Math.PI / 2, rotatedScale] : [0, uprightScale];
  }

  #panBy([rightPx, downPx]) {
    const offset = rotateVector([-rightPx / this.scale, downPx / this.scale], -this.rotation);
    this.center = this.center.map((value, axis) => value + offset[axis]);
    this.isAdjusted = true;
  }

  #onWheel(event) {
    event.preventDefault();
    const factor = Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 0.01 : 0.002), -0.5, 0.5));
    this.zoomBy(factor, this.getEventPosition(event));
  }

  #onPointerDown(event) {
    if (event.button !== 0) return;
    this.#pointerPositions.set(event.pointerId, this.getEventPosition(event));
    this.#dragDistancePx = 0;
  }

  #onPointerMove(event) {
    const [previous, current] = [this.#pointerPositions.get(event.pointerId), this.getEventPosition(event)];
    if (!previous) return;
    const getDistance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);
    this.#pointerPositions.set(event.pointerId, current);
    this.#dragDistancePx += getDistance(previous, current);
    if (!this.wasDragged) return;
    this.element.setPointerCapture(event.pointerId); // This also keeps a drag from ending as a click on a badge.
    const pinchAnchor = [...this.#pointerPositions.values()].find((position) => position !== current);
    if (pinchAnchor) {
      this.zoomBy(getDistance(current, pinchAnchor) / Math.max(getDistance(previous, pinchAnchor), 1), pinchAnchor);
    } else {
      this.#panBy([current[0] - previous[0], current[1] - previous[1]]);
      this.redraw();
    }
  }
}
