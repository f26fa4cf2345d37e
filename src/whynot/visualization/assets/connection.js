// Polls the server for the robot's state, and sends it commands. One request for the state is in flight at a time, so
// a slow link gets fewer updates and never a backlog.

const POLL_PERIOD_MS = 200;
const RETRY_PERIOD_MS = 1000;
const REQUEST_TIMEOUT_MS = 15000;
const MAX_STATE_AGE_MS = 2000; // An older state counts as disconnected.
const HTTP_UNAUTHORIZED = 401;

const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

/** Moves the token from the URL's fragment to the tab's storage, so that the address bar does not show it. */
function readToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
  return sessionStorage.getItem("token") ?? "";
}

class Connection {
  robot = null; // The latest state. The server omits the sections that have not changed.
  isAuthorized = true;
  #updateTimeMs = -Infinity; // When the latest state was requested.

  /** Calls `onChange` after each poll, and regularly while disconnected. */
  constructor(onChange) {
    this.onChange = onChange;
    setInterval(() => this.isConnected || onChange(), POLL_PERIOD_MS);
    document.addEventListener("visibilitychange", onChange);
    this.#poll();
  }

  /** In the computer's wall time, since performance.now() stands still while a tablet sleeps. */
  get stateAgeMs() {
    return Math.abs(Date.now() - this.#updateTimeMs);
  }

  get isConnected() {
    return this.isAuthorized && this.stateAgeMs < MAX_STATE_AGE_MS;
  }

  /** Sends a command, with the time and the trip of the state that the operator sees. Returns the response. */
  sendCommand(name, fields = {}) {
    const body = JSON.stringify({ ...fields, state_time_s: this.robot?.time_s ?? 0, trip: this.robot?.trip ?? 0 });
    return this.#request(`api/${name}`, { method: "POST", body });
  }

  async #poll() {
    for (let sinceS = 0; ;) {
      const startTimeMs = Date.now();
      let periodMs = POLL_PERIOD_MS;
      if (!document.hidden) {
        try {
          this.robot = { ...this.robot, ...(await this.#request(`api/state?since_s=${sinceS}`)) };
          [sinceS, this.#updateTimeMs] = [this.robot.time_s, startTimeMs];
        } catch {
          [sinceS, periodMs] = [0, RETRY_PERIOD_MS];
        }
        queueMicrotask(this.onChange); // An exception in it must not end the loop.
      }
      await sleep(Math.min(periodMs, startTimeMs + periodMs - Date.now()));
    }
  }

  async #request(url, options) {
    const headers = { Authorization: `Bearer ${encodeURIComponent(readToken())}` };
    const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(
      () => {
        throw new Error("The robot did not respond, and may not have received this.");
      },
    );
    this.isAuthorized = response.status !== HTTP_UNAUTHORIZED;
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
}
