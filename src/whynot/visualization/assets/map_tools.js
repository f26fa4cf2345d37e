// The tools that turn a tap on the map into a goal, or a corner of a keepout zone. Otherwise a tap queries.

const MIN_ZONE_CORNER_COUNT = 3;
const TOOL_HINTS = {
  goal: "Tap the goal on the map. It may be in unseen space.",
  zone: "Tap the corners of the keepout zone, in order.",
};

class MapTools {
  activeTool = null;
  corners = [];

  /** Calls `onGoal(position)` for a tap with the goal tool, and `onChange` after any other change. */
  constructor(viewport, onGoal, onChange) {
    Object.assign(this, { viewport, onGoal, onChange });
    viewport.element.addEventListener("click", (event) => {
      if (!this.activeTool) return;
      event.stopPropagation(); // A badge under the tap is not queried.
      if (!viewport.wasDragged) this.#addPoint(viewport.getEventPosition(event));
    });
    viewport.element.addEventListener("keydown", (event) => {
      if (!this.activeTool || event.key !== "Enter" || event.repeat) return;
      event.preventDefault();
      this.#addPoint(viewport.size.map((side) => side / 2));
    });
  }

  /** Selects "goal", "zone" or, with null, no tool. */
  select(tool) {
    if (!tool && getElement("tool-prompt").contains(document.activeElement))
      getElement(`${this.activeTool}-tool`).focus();
    Object.assign(this, { activeTool: tool, corners: [] });
    getElement("zone-name").value = "";
    if (tool) this.viewport.element.focus();
    this.onChange();
  }

  removeCorner() {
    this.corners.pop();
    this.onChange();
  }

  render() {
    const tool = this.activeTool;
    for (const name in TOOL_HINTS) getElement(`${name}-tool`).setAttribute("aria-pressed", name === tool);
    this.viewport.element.classList.toggle("has-tool", Boolean(tool));
    getElement("tool-prompt").hidden = !tool;
    const keyHint = createHtml("span", { class: "key-hint" }, " Or pan with the arrow keys, and press Enter.");
    setChildren(getElement("tool-hint"), TOOL_HINTS[tool], keyHint);
    for (const id of ["zone-name", "remove-corner", "add-zone"]) getElement(id).hidden = tool !== "zone";
    getElement("add-zone").disabled = this.corners.length < MIN_ZONE_CORNER_COUNT;
  }

  #addPoint(pixel) {
    const position = this.viewport.pixelToWorld(pixel).map((value) => Number(value.toFixed(2)));
    if (this.activeTool === "goal") return this.onGoal(position);
    this.corners.push(position);
    this.onChange();
  }
}
