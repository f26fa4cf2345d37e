// Places labels so that none overlaps another. All coordinates are in pixels.

const PATH_SAMPLE_SPACING_PX = 16;
const SEARCH_RADIUS_STEP_PX = 6;

class LabelLayout {
  #occupiedBoxes = [];
  #pathBoxes = [];

  constructor(width, height) {
    this.size = [width, height];
  }

  containsBox([x, y], [width, height] = [0, 0]) {
    return x >= width / 2 && y >= height / 2 && x <= this.size[0] - width / 2 && y <= this.size[1] - height / 2;
  }

  reserveBox(center, size) {
    this.#occupiedBoxes.push({ center, size });
    return center;
  }

  /** Keeps the labels of `placeBesidePaths` off the polyline through `points`. */
  reservePath(points) {
    points.slice(1).forEach((end, index) => {
      const start = points[index];
      const stepCount = Math.ceil(Math.hypot(end[0] - start[0], end[1] - start[1]) / PATH_SAMPLE_SPACING_PX);
      for (let step = 0; step < stepCount; step++) {
        const point = start.map((value, axis) => value + ((end[axis] - value) * step) / stepCount);
        if (this.containsBox(point)) this.#pathBoxes.push({ center: point, size: [2, 2] });
      }
    });
  }

  /** Reserves a free box nearest to `anchor` and returns its center, or null if none is within `maxOffset`. */
  placeLabel(anchor, size, maxOffset = Math.hypot(...this.size), obstacles = this.#occupiedBoxes) {
    for (let radius = 0; radius <= maxOffset; radius += SEARCH_RADIUS_STEP_PX) {
      const angleCount = Math.max(1, radius);
      for (let index = 0; index < angleCount; index++) {
        const angle = 2 * Math.PI * (index / angleCount - 0.25);
        const center = [anchor[0] + radius * Math.cos(angle), anchor[1] + radius * Math.sin(angle)];
        if (this.#isFree(center, size, obstacles)) return this.reserveBox(center, size);
      }
    }
    return null;
  }

  /** Like `placeLabel` with no limit, but covers a reserved path only if there is no room within `maxOffset`. */
  placeBesidePaths(anchor, size, maxOffset) {
    const obstacles = [...this.#occupiedBoxes, ...this.#pathBoxes];
    return this.placeLabel(anchor, size, maxOffset, obstacles) ?? this.placeLabel(anchor, size);
  }

  #isFree(center, size, obstacles) {
    const isSeparated = (box, axis) => 2 * Math.abs(center[axis] - box.center[axis]) >= size[axis] + box.size[axis];
    return this.containsBox(center, size) && obstacles.every((box) => isSeparated(box, 0) || isSeparated(box, 1));
  }
}
