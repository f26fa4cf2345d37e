// Renders a state in every view, and handles the pointer, keyboard and focus behavior that both pages share.

const MAX_PRESS_DURATION_MS = 2000;
const CLICK_DELAY_MS = 100; // After a touch ends, its click may arrive in a later task.

class Page {
  #pressTimer = null;
  #deferredState = null;

  /**
   * @param views The first is the MapView.
   * @param onQuery Called with a subgoal's id to open its answer, or with null to close it.
   * @param onPress Called when a press on a subgoal begins.
   * @param keyBindings Functions by key, for keys that the focused element does not use.
   */
  constructor(views, { onQuery, onPress = () => {}, keyBindings = {} }) {
    Object.assign(this, { views, onQuery, onPress, viewport: views[0].viewport });
    const clickButton = (id) => () => getElement(id).click();
    this.keyBindings = {
      Escape: () => this.closeAnswer(),
      "+": clickButton("zoom-in"),
      "=": clickButton("zoom-in"),
      "-": clickButton("zoom-out"),
      0: clickButton("zoom-fit"),
      ...keyBindings,
    };
    addEventListener("keydown", (event) => this.#onKeyDown(event));
    addEventListener("pointerdown", (event) => this.#beginPress(event.target));
    for (const eventType of ["pointerup", "pointercancel", "keyup"]) {
      addEventListener(eventType, () => this.#pressTimer && this.#endPressAfter(CLICK_DELAY_MS));
    }
    addEventListener("click", () => this.#endPress(), { capture: true });
    addEventListener("click", (event) => this.#onClick(event));
  }

  /** During a press, rendering is deferred: it would replace the pressed element, and the click would be lost. */
  render(state) {
    this.#deferredState = this.#pressTimer && state;
    if (this.#deferredState) return;
    const focused = document.activeElement;
    const focusSelectors = getFocusSelectors(focused);
    const previousQueryId = this.state?.queried?.id;
    this.state = state;
    for (const view of this.views) view.render(state);
    if (focused.isConnected) return;
    const selectors = [...focusSelectors, `#lists button[data-subgoal="${previousQueryId}"]`, "#explanation"];
    const successor = selectors.map((selector) => document.querySelector(selector)).find(Boolean);
    successor.focus({ preventScroll: true });
  }

  /** Moves the focus to the open answer, and scrolls a one-column page so that the map and the summary are in view. */
  revealAnswer() {
    getElement("explanation").focus({ preventScroll: true });
    getElement("map").scrollIntoView({ block: "start" });
    getElement("explanation-summary")?.scrollIntoView({ block: "nearest" });
  }

  /** Closes the answer, and returns the focus from it to its subgoal's button. */
  closeAnswer() {
    const hadFocus = getElement("explanation").contains(document.activeElement);
    const selector = `#lists button[data-subgoal="${this.state?.queried?.id}"]`;
    this.onQuery(null);
    if (hadFocus) document.querySelector(selector)?.focus({ preventScroll: !document.querySelector(":focus-visible") });
  }

  #beginPress(target) {
    if (target.closest("[data-subgoal]")) this.onPress();
    if (target.closest("[data-subgoal], aside button")) this.#endPressAfter(MAX_PRESS_DURATION_MS);
  }

  #endPressAfter(delayMs) {
    clearTimeout(this.#pressTimer);
    this.#pressTimer = setTimeout(() => this.#endPress(), delayMs);
  }

  /** Renders the deferred state in a later task, so that a click's handlers see the state that was pressed. */
  #endPress() {
    clearTimeout(this.#pressTimer);
    this.#pressTimer = null;
    setTimeout(() => this.#deferredState && this.render(this.#deferredState));
  }

  #onClick({ target }) {
    if (target.closest("#close")) this.closeAnswer();
    const subgoalId = target.closest("[data-subgoal]")?.dataset.subgoal;
    if (subgoalId) this.onQuery(Number(subgoalId));
  }

  #onKeyDown(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === " " && target.matches("button, [type=checkbox]")) return this.#beginPress(target);
    if (key !== "Escape" && target.matches("input:not([type])")) return;
    const isPan = key in PAN_DIRECTIONS && (event.shiftKey || target === this.viewport.element);
    if (!isPan && !this.keyBindings[key]) return;
    event.preventDefault();
    if (isPan) this.viewport.panByKey(key);
    else this.keyBindings[key]();
  }
}

/** Returns selectors for the element that takes over the focus if a render replaces `element`, best first. */
function getFocusSelectors(element) {
  const attributes = ["id", "data-subgoal", "data-action", "data-value"]
    .filter((name) => element.hasAttribute(name))
    .map((name) => `[${name}="${CSS.escape(element.getAttribute(name))}"]`);
  const container = element.parentElement?.closest("[id]");
  if (!attributes.length || !container) return [];
  return [`#${container.id}`, "#lists"].map((scope) => `${scope} button${attributes.join("")}`);
}
