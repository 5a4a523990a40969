// Use over time, with vital signs, holes, reboots and the selections.
import {Axis, gutter} from './axis.js';
import {
  byId,
  canvasById,
  keyedButton,
  element,
  prepareCanvas,
  refill,
  swatch,
  themeValue,
} from './dom.js';
import {
  clamp,
  describeHole,
  formatClock,
  formatCompact,
  formatDuration,
  formatNumber,
  formatSpan,
  lengthOf,
} from './format.js';
import {makeSeries} from './series.js';
import {Sheet, VITAL_SIGNS} from './sheet.js';
import {NO_FILTER} from './state.js';

/** @import {Child} from './dom.js' */
/** @import {Choices, State} from './state.js' */
/** @import {Source} from './sources.js' */

export const PLOT = {top: 18, height: 130, axis: 22, vital: 13};
const VITALS_TOP = PLOT.top + PLOT.height + PLOT.axis;
const TIMELINE_TITLES = {
  cpu: 'CPU, in cores',
  waits: 'Waiting, in threads',
  wall: 'Running and waiting, in threads',
};
const BLIND_CAUSES = ['not_recording', 'evicted', 'damaged', 'not_kept'];

export class Timeline {
  canvas = canvasById('timeline');
  /** @type {{slices: Span, x: number[], rates: number[], total: number, match: number}[]} */
  #bins = [];
  #top = 1;
  #seriesKey = '';

  /**
   * @param {Choices} choices
   * @param {Source} source
   */
  constructor(choices, source) {
    this.choices = choices;
    this.source = source;
    this.sheet = Sheet.blank('cpu', choices.visible);
    this.series = makeSeries(this.sheet, choices.visible, choices.state);
    this.axis = new Axis(choices.visible, 0, 1);
  }

  /**
   * Until the next call, it draws this sheet wherever the view moves.
   * @param {Sheet} sheet
   */
  show(sheet) {
    const {state, visible} = this.choices;
    const key = JSON.stringify([visible, {...state, range: null, baseline: null, zoom: null}]);
    if (sheet === this.sheet && key === this.#seriesKey) return;
    this.sheet = sheet;
    this.#seriesKey = key;
    this.series = makeSeries(sheet, visible, state);
    byId('timeline-title').textContent = sheet.clock ? TIMELINE_TITLES[sheet.measure] : sheet.unit;
    refill(
      byId('legend'),
      this.series.layers.map(({name, color, filter}) => {
        const label = [swatch(color), element('span', {}, name)];
        if (!filter) return element('span', {}, ...label);
        const names = /** @type {(keyof typeof NO_FILTER)[]} */ (Object.keys(filter));
        const chosen = names.every((field) => state[field] === filter[field]);
        /** @type {Partial<State>} */
        const changes = chosen
          ? Object.fromEntries(names.map((field) => [field, NO_FILTER[field]]))
          : filter;
        const onclick = () => this.choices.set({...changes, zoom: []});
        return keyedButton(
          name,
          {
            onclick,
            title: `${chosen ? 'Show more than' : 'Show only'} ${name}`,
            ariaPressed: String(chosen),
          },
          ...label,
        );
      }),
    );
    this.draw();
  }

  /** For when the sheet of the visible time cannot be had. */
  clear() {
    this.show(Sheet.blank(this.choices.state.view, this.choices.visible));
  }

  /** Bins are a few pixels wide, and long enough to hold several samples of one busy CPU. */
  #makeBins() {
    const {sheet, axis, series} = this;
    const [from, to] = sheet.slicesOf(axis.span);
    const sampleMs = sheet.measure === 'cpu' && sheet.clock ? sheet.sampleWeight / 1e6 : 10;
    const smooth = Math.max(
      Math.min(Math.max(10 * sampleMs, 100), lengthOf(axis.span) / 40),
      sampleMs,
    );
    const size = Math.max(
      Math.ceil((3 * axis.msPerPixel) / sheet.step),
      Math.round(smooth / sheet.step),
      1,
    );
    const bins = [];
    for (let start = from - (from % size), end; start < to; start = end) {
      // A short remainder would be mostly noise, so it joins the bin before it.
      end =
        sheet.begin + (start + 1.5 * size) * sheet.step > sheet.end ? sheet.slices : start + size;
      /** @type {Span} */
      const slices = [start, end];
      /** @type {(before: Float64Array) => number} */
      const rateOf = (before) => sheet.rate(before[slices[1]] - before[start], slices);
      const rates = series.layers.map(({before}) => rateOf(before));
      bins.push({
        slices,
        x: axis.extentOf([sheet.timeOf(start), sheet.timeOf(end)]),
        rates,
        total: rates.reduce((sum, rate) => sum + rate, 0),
        match: series.matched ? rateOf(series.matched) : 0,
      });
    }
    return bins;
  }

  draw() {
    const {context, width} = prepareCanvas(
      this.canvas,
      VITALS_TOP + PLOT.vital * this.sheet.vitals.length,
    );
    this.axis = new Axis(this.choices.visible, gutter(), width - gutter());
    this.#bins = this.#makeBins();
    const peak = Math.max(0, ...this.#bins.map((bin) => bin.total)) || 1;
    const decade = 10 ** Math.floor(Math.log10(peak / 4));
    const gridStep =
      [1, 2, 5].map((n) => n * decade).find((step) => step * 4 >= peak) ?? 10 * decade;
    this.#top = Math.ceil(peak / gridStep) * gridStep;

    this.#drawGrid(context, gridStep);
    context.beginPath();
    context.rect(this.axis.left, 0, this.axis.width, this.canvas.clientHeight);
    context.clip();
    this.#drawSeries(context);
    this.#drawVitals(context);
    this.#drawHoles(context);
    this.#drawSelections(context);
  }

  /** @param {number} rate */
  #yOf(rate) {
    return PLOT.top + PLOT.height * (1 - rate / this.#top);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} gridStep
   */
  #drawGrid(context, gridStep) {
    const {left, width, right, ticks} = this.axis;
    const levels = Array.from(
      {length: Math.round(this.#top / gridStep) + 1},
      (_, i) => i * gridStep,
    );
    context.fillStyle = themeValue('line');
    for (const rate of levels) context.fillRect(left, Math.round(this.#yOf(rate)), width, 1);
    for (const {x} of ticks) context.fillRect(x, PLOT.top, 1, PLOT.height + 4);
    context.fillStyle = themeValue('muted');
    context.textAlign = 'right';
    for (const rate of levels) context.fillText(formatCompact(rate), left - 8, this.#yOf(rate));
    this.sheet.vitals.forEach(({name}, i) =>
      context.fillText(name, left - 8, VITALS_TOP + (i + 0.5) * PLOT.vital),
    );
    context.textAlign = 'center';
    for (const {x, label} of ticks) {
      if (x + context.measureText(label).width / 2 < right)
        context.fillText(label, x, PLOT.top + PLOT.height + 14);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number[]} rates By bin.
   */
  #traceSteps(context, rates) {
    context.beginPath();
    context.moveTo(this.#bins[0].x[0], this.#yOf(0));
    this.#bins.forEach((bin, i) => bin.x.forEach((x) => context.lineTo(x, this.#yOf(rates[i]))));
    context.lineTo(this.#bins[this.#bins.length - 1].x[1], this.#yOf(0));
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawSeries(context) {
    if (this.#bins.length === 0) return;
    // From the top down, each layer covering the lower part of the last.
    const {layers, matched} = this.series;
    const heights = this.#bins.map((bin) => bin.total);
    for (let layer = layers.length - 1; layer >= 0; layer--) {
      this.#traceSteps(context, heights);
      context.fillStyle = layers[layer].color;
      context.fill();
      this.#bins.forEach((bin, i) => (heights[i] -= bin.rates[layer]));
    }
    if (!matched) return;
    this.#traceSteps(
      context,
      this.#bins.map((bin) => bin.match),
    );
    for (const [color, width] of Object.entries({card: 4, match: 2})) {
      context.strokeStyle = themeValue(color);
      context.lineWidth = width;
      context.stroke();
    }
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawVitals(context) {
    const [page, accent, alarm] = ['page', 'accent', 'grew'].map(themeValue);
    this.sheet.vitals.forEach((sign, i) => {
      const y = VITALS_TOP + i * PLOT.vital + 1;
      const busy = sign.name === VITAL_SIGNS[0];
      context.fillStyle = page;
      context.fillRect(this.axis.left, y, this.axis.width, PLOT.vital - 2);
      context.fillStyle = busy ? accent : alarm;
      for (const {slices, x} of this.#bins) {
        const share = Math.min((this.sheet.vitalSign(sign, slices) ?? 0) / 100, 1);
        const [left, right] = x.map(Math.round);
        // Ten percent of pressure already matters, so low values are stretched.
        context.globalAlpha = 0.85 * (busy ? share : share ** 0.6);
        context.fillRect(left, y, right - left, PLOT.vital - 2);
      }
      context.globalAlpha = 1;
    });
  }

  /**
   * In pixels, and at least wide enough to see and to point at.
   * @param {Span} span
   */
  #extentOfMark(span) {
    const [left, right] = this.axis.extentOf(span);
    return right - left < 3 ? [left - 1.5, right + 1.5] : [left, right];
  }

  /**
   * Every hole has a mark above the plot. Time in which nothing was sampled is hatched too.
   * @param {CanvasRenderingContext2D} context
   */
  #drawHoles(context) {
    const {sheet} = this;
    context.fillStyle = context.strokeStyle = themeValue('hole');
    context.lineWidth = 1;
    const blind = new Path2D();
    /** @type {(x: number[]) => void} */
    const hatch = ([left, right]) => blind.rect(left, PLOT.top, right - left, PLOT.height);
    for (const {cause, span} of sheet.holes) {
      const [left, right] = this.#extentOfMark(span);
      context.fillRect(left, PLOT.top - 4, right - left, 3);
      if (BLIND_CAUSES.includes(cause)) hatch([left, right]);
    }
    for (const {slices, x} of this.#bins) if (sheet.recordedSeconds(slices) === 0) hatch(x);
    context.save();
    context.clip(blind);
    context.beginPath();
    for (let x = this.axis.left - PLOT.height; x < this.axis.right; x += 8) {
      context.moveTo(x, PLOT.top + PLOT.height);
      context.lineTo(x + PLOT.height, PLOT.top);
    }
    context.globalAlpha = 0.45;
    context.stroke();
    context.restore();
    context.fillStyle = themeValue('text');
    for (const time of this.source.reboots)
      context.fillRect(Math.round(this.axis.xOf(time)), 0, 1, PLOT.top + PLOT.height);
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawSelections(context) {
    const {range, baseline} = this.choices.state;
    const {axis} = this;
    context.textAlign = 'left';
    const selections = [
      {span: baseline, color: 'baseline', label: 'baseline '},
      {span: range, color: 'accent', label: ''},
    ]
      .flatMap(({span, color, label}) =>
        span ? [{color, text: label + formatDuration(lengthOf(span)), x: axis.extentOf(span)}] : [],
      )
      .sort((a, b) => a.x[0] - b.x[0]);
    if (selections.length === 0) {
      context.fillStyle = themeValue('muted');
      return context.fillText('Drag to select a range', axis.left + 4, 7);
    }

    context.fillStyle = themeValue('card');
    context.globalAlpha = range ? 0.55 : 0;
    let lit = 0;
    for (const [left, right] of [...selections.map(({x}) => x), [axis.right, axis.right]]) {
      if (left > lit) context.fillRect(lit, PLOT.top, left - lit, PLOT.height);
      lit = Math.max(lit, right);
    }
    context.globalAlpha = 1;
    const gap = 8;
    const widths = selections.map(({text}) => context.measureText(text).width + gap);
    let free = axis.left + 2;
    selections.forEach(({color, text, x: [left, right]}, i) => {
      context.fillStyle = context.strokeStyle = themeValue(color);
      context.lineWidth = 1.5;
      context.strokeRect(left, PLOT.top, right - left, PLOT.height);
      for (const x of [left, right])
        context.fillRect(x - 2, PLOT.top + PLOT.height / 2 - 10, 4, 20);
      if (right < axis.left || left > axis.right) return;
      // A label leaves room for the next.
      const at = clamp(
        (left + right + gap - widths[i]) / 2,
        free,
        axis.right - widths[i] - (widths[i + 1] ?? 0),
      );
      context.fillText(text, at, 7);
      free = at + widths[i];
    });
  }

  /**
   * The tooltip's lines for a point of the canvas.
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const {sheet} = this;
    /** @type {(Child | Child[])[]} */
    const lines = [];
    if (x < this.axis.left) return lines;
    const bin = this.#bins.find((one) => x >= one.x[0] && x < one.x[1]);
    if (bin) {
      const when = formatSpan([sheet.timeOf(bin.slices[0]), sheet.timeOf(bin.slices[1])]);
      lines.push(
        `${when}: ${sheet.recordedSeconds(bin.slices) > 0 ? `${formatNumber(bin.total)} ${sheet.unit}` : 'nothing was recorded'}`,
      );
      for (const [i, {name, color}] of y < VITALS_TOP ? this.series.layers.entries() : []) {
        if (bin.rates[i] > 0) lines.push([swatch(color), `${formatNumber(bin.rates[i])}  ${name}`]);
      }
      for (const sign of y < VITALS_TOP ? [] : sheet.vitals) {
        const percent = sheet.vitalSign(sign, bin.slices);
        if (percent !== null) lines.push(`${sign.name} ${Math.round(percent)}%`);
      }
    }
    /** @type {(span: Span) => boolean} */
    const isHere = (span) => x >= this.#extentOfMark(span)[0] && x <= this.#extentOfMark(span)[1];
    for (const hole of sheet.holes.filter(({span}) => isHere(span)).slice(0, 5)) {
      lines.push([swatch(themeValue('hole')), describeHole(hole)]);
    }
    for (const time of this.source.reboots)
      if (isHere([time, time])) lines.push(`Up again after a reboot, at ${formatClock(time)}`);
    return lines;
  }
}
