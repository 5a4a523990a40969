// What the pointer, the wheel and the keys do on the timeline.
import {hideTooltip, showTooltip} from './dom.js';
import {clamp, lengthOf} from './format.js';
import {PLOT} from './timeline.js';

/** @import {Choices} from './state.js' */
/** @import {Timeline} from './timeline.js' */

const GRIP_PIXELS = 5;
const LEAST_DRAG_PIXELS = 3;

/**
 * A drag moves the end of a selection that is opposite the anchor, or carries all of it.
 * @typedef {{which: 'range' | 'baseline', anchor: number, carried?: Span}} Grip
 */

export class Gestures {
  /** @type {Grip & {x: number, moved: boolean} | null} */
  #drag = null;

  /**
   * @param {Timeline} timeline
   * @param {Choices} choices
   */
  constructor(timeline, choices) {
    this.timeline = timeline;
    this.choices = choices;
    const {canvas} = timeline;
    canvas.addEventListener('pointerdown', (event) => this.#press(event));
    canvas.addEventListener('pointermove', (event) =>
      this.#drag ? this.#move(event) : this.#hover(event),
    );
    canvas.addEventListener('lostpointercapture', () => this.#release());
    canvas.addEventListener('pointerup', () => this.#release());
    canvas.addEventListener('pointerleave', hideTooltip);
    canvas.addEventListener('wheel', (event) => this.#wheel(event), {passive: false});
    canvas.addEventListener('keydown', (event) => this.#key(event));
  }

  get dragging() {
    return this.#drag?.moved === true;
  }

  /**
   * What a press there would take hold of: an edge of a selection, or its label.
   * @param {PointerEvent} event
   * @returns {Grip | null}
   */
  #gripAt({offsetX, offsetY}) {
    const {axis} = this.timeline;
    for (const which of /** @type {const} */ (['range', 'baseline'])) {
      const span = this.choices.state[which];
      if (!span) continue;
      const [left, right] = axis.extentOf(span);
      if (Math.abs(offsetX - left) <= GRIP_PIXELS) return {which, anchor: span[1]};
      if (Math.abs(offsetX - right) <= GRIP_PIXELS) return {which, anchor: span[0]};
      if (offsetY < PLOT.top && offsetX > left && offsetX < right)
        return {which, anchor: axis.timeAt(offsetX), carried: span};
    }
    return null;
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return;
    /** @type {Grip} */
    const fresh = {
      which: event.shiftKey ? 'baseline' : 'range',
      anchor: this.timeline.axis.timeAt(event.offsetX),
    };
    this.#drag = {
      ...((!event.shiftKey && this.#gripAt(event)) || fresh),
      x: event.offsetX,
      moved: false,
    };
    this.timeline.canvas.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const drag = this.#drag;
    if (!drag || !(drag.moved ||= Math.abs(event.offsetX - drag.x) >= LEAST_DRAG_PIXELS)) return;
    const at = this.timeline.axis.timeAt(event.offsetX);
    const span = drag.carried
      ? this.choices.placed(drag.carried[0] + at - drag.anchor, lengthOf(drag.carried))
      : [Math.min(at, drag.anchor), Math.max(at, drag.anchor)];
    this.choices.set({[drag.which]: span}, 'drag');
  }

  #release() {
    const moved = this.#drag?.moved;
    this.#drag = null;
    if (moved) this.choices.endGesture();
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const grip = this.#gripAt(event);
    this.timeline.canvas.style.cursor = !grip ? '' : grip.carried ? 'grab' : 'ew-resize';
    showTooltip(event, this.timeline.describe(event.offsetX, event.offsetY));
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    const {
      choices,
      timeline: {axis},
    } = this;
    if (event.ctrlKey || event.metaKey) {
      choices.scale(
        Math.exp(clamp(event.deltaY, -60, 60) / 150),
        axis.timeAt(event.offsetX),
        'wheel',
      );
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      const {visible} = choices;
      choices.set(
        {visible: choices.placed(visible[0] + event.deltaX * axis.msPerPixel, lengthOf(visible))},
        'wheel',
      );
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * The arrows move the range, and with Shift its end.
   * @param {KeyboardEvent} event
   */
  #key(event) {
    const {choices} = this;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (['+', '=', '-'].includes(event.key))
      return choices.scale(event.key === '-' ? 2 : 0.5, undefined, 'keys');
    if (event.key !== 'ArrowLeft' && event.key !== 'ArrowRight') return;
    event.preventDefault();
    const [begin, end] = choices.range;
    const shift = (event.key === 'ArrowLeft' ? -1 : 1) * Math.ceil((end - begin) / 4);
    const range = !choices.state.range
      ? choices.placed(shift < 0 ? end + shift : begin, Math.abs(shift))
      : event.shiftKey
        ? choices.placed(begin, end - begin + shift)
        : choices.placed(begin + shift, end - begin);
    choices.reveal({range}, 'keys');
  }
}
