// Where times lie on the timeline and in the lanes, which share their width.
import {themeValue} from './dom.js';
import {clamp, formatClock, formatDate} from './format.js';

const DAY = 86400e3;
const TICK_STEPS = [
  1,
  2,
  5,
  10,
  20,
  50,
  100,
  200,
  500,
  1e3,
  2e3,
  5e3,
  10e3,
  15e3,
  30e3,
  60e3,
  120e3,
  300e3,
  600e3,
  900e3,
  1800e3,
  3600e3,
  7200e3,
  10800e3,
  21600e3,
  43200e3,
  DAY,
];
const TICK_PIXELS = 96;

/** The room for labels, left of the plot. */
export const gutter = () => Number.parseFloat(themeValue('gutter'));

export class Axis {
  /**
   * @param {Span} span
   * @param {number} left
   * @param {number} width
   */
  constructor(span, left, width) {
    this.span = span;
    this.left = left;
    this.width = Math.max(width, 1);
    this.right = left + this.width;
    this.msPerPixel = (span[1] - span[0]) / this.width;
  }

  /** @param {number} time */
  xOf(time) {
    return this.left + (time - this.span[0]) / this.msPerPixel;
  }

  /**
   * In pixels, and cut off a little outside the plot.
   * @param {Span} span
   */
  extentOf(span) {
    return span.map((time) => clamp(this.xOf(time), this.left - 20, this.right + 20));
  }

  /** @param {number} x */
  timeAt(x) {
    return this.span[0] + (clamp(x, this.left, this.right) - this.left) * this.msPerPixel;
  }

  /** At round times of the reader's zone. */
  get ticks() {
    const least = TICK_PIXELS * this.msPerPixel;
    const step = TICK_STEPS.find((ms) => ms >= least) ?? Math.ceil(least / DAY) * DAY;
    const digits = clamp(3 - Math.floor(Math.log10(step)), 0, 3);
    /** @type {(time: number) => number} */
    const zoneAt = (time) => new Date(time).getTimezoneOffset() * 60e3;
    const ticks = [];
    const zone = zoneAt(this.span[0]);
    for (
      let round = Math.ceil((this.span[0] - zone) / step) * step + zone;
      round < this.span[1];
      round += step
    ) {
      // Summer time moves midnight.
      const time = step > 3600e3 ? round - zone + zoneAt(round) : round;
      const midnight = (time - zoneAt(time)) % DAY === 0;
      ticks.push({
        x: Math.round(this.xOf(time)),
        label: midnight ? formatDate(time) : formatClock(time, digits),
      });
    }
    return ticks;
  }
}
