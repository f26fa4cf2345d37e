// The prompt that precedes every command which can move the robot, so that no single tap or key press does.

const ARMING_DELAY_MS = 500; // The second tap of a double tap does not confirm.
const CONFIRMATION_TIMEOUT_MS = 30000;

class Confirmation {
  pending = null;
  #timers = [];

  /** Calls `onChange` when the prompt opens or closes. */
  constructor(onChange) {
    this.onChange = onChange;
    getElement("dismiss").onclick = () => this.dismiss();
    getElement("confirm").onclick = () => {
      const { onConfirm } = this.pending;
      this.dismiss();
      onConfirm();
    };
  }

  /** Shows `request.text`, and a button `request.label` that calls `request.onConfirm`. */
  open(request) {
    if (!this.pending) this.opener = document.activeElement;
    this.pending = request;
    this.#timers.forEach(clearTimeout);
    setChildren(getElement("confirmation-text"), request.text);
    const button = setChildren(getElement("confirm"), request.label);
    button.disabled = true;
    this.#timers = [
      setTimeout(() => (button.disabled = false), ARMING_DELAY_MS),
      setTimeout(() => this.dismiss(), CONFIRMATION_TIMEOUT_MS),
    ];
    getElement("confirmation").hidden = false;
    getElement("dismiss").focus();
    this.onChange();
  }

  dismiss() {
    if (!this.pending) return;
    this.pending = null;
    this.#timers.forEach(clearTimeout);
    const hadFocus = getElement("confirmation").contains(document.activeElement);
    getElement("confirmation").hidden = true;
    if (hadFocus) (this.opener.isConnected ? this.opener : getElement("explanation")).focus({ preventScroll: true });
    this.onChange();
  }
}
