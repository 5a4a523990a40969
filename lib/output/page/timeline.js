// Use over time by process, with vital signs and holes. Dragging on it selects a range.

const PLOT = {
  left: 104,
  right: 4,
  top: 18,
  height: 130,
  axis: 22,
  vital: 13
};
const TICK_STEPS = [
  10,   20,    50,    100,   200,   500,    1e3,    2e3,    5e3,     10e3,    15e3,    30e3,
  60e3, 120e3, 300e3, 600e3, 900e3, 1800e3, 3600e3, 7200e3, 10800e3, 21600e3, 43200e3, 86400e3
];
const GRIP_PIXELS = 5;

class Timeline {
  constructor(canvas, view) {
    Object.assign(this, {canvas, view, drag: null, bins: []});
    this.vitalsTop = PLOT.top + PLOT.height + PLOT.axis;
    canvas.addEventListener('pointerdown', (event) => this.onPress(event));
    canvas.addEventListener('pointermove', (event) => this.onMove(event));
    canvas.addEventListener('pointerup', () => this.onRelease());
    canvas.addEventListener('pointercancel', () => this.drag = null);
    canvas.addEventListener('pointerleave', hideTooltip);
    canvas.addEventListener('wheel', (event) => this.onWheel(event), {passive: false});
    canvas.addEventListener('keydown', (event) => this.onKey(event));
  }

  get recording() {
    return this.view.recording;
  }

  get height() {
    return this.vitalsTop + PLOT.vital * this.recording.vitals.length;
  }

  get plotWidth() {
    return Math.max(this.width - PLOT.left - PLOT.right, 1);
  }

  xOfTime(ms) {
    const [begin, end] = this.view.state.visible.map((slice) => this.recording.timeOf(slice));
    return PLOT.left + (ms - begin) / (end - begin) * this.plotWidth;
  }

  xOf(slice) {
    return this.xOfTime(this.recording.timeOf(slice));
  }

  // With a fraction.
  sliceAt(x) {
    const [from, to] = this.view.state.visible;
    return from + clamp((x - PLOT.left) / this.plotWidth, 0, 1) * (to - from);
  }

  // Bins are a few pixels wide, and long enough to hold several samples of one busy CPU.
  makeBins() {
    const {recording, view: {series, matchSeries, state: {visible: [from, to]}}} = this;
    const sampleMs = recording.event.clock ? recording.event.sampleWeight / 1e6 : 10;
    const smooth = Math.min(Math.max(10 * sampleMs, 100) / recording.step, (to - from) / 40);
    const size = Math.max(Math.ceil(3 * (to - from) / this.plotWidth), Math.round(smooth), 1);
    const bins = [];
    for (let start = from - from % size, end = 0; start < to; start = end) {
      // A short remainder would be mostly noise, so it joins the bin before it.
      end = (start + 1.5 * size) * recording.step > recording.length ? recording.slices :
                                                                       start + size;
      const range = [start, end];
      const rateOf = (before) => recording.rate(before[range[1]] - before[start], range);
      const rates = series.map(({before}) => rateOf(before));
      bins.push({
        range,
        rates,
        total: rates.reduce((sum, rate) => sum + rate, 0),
        match: matchSeries && rateOf(matchSeries)
      });
    }
    return bins;
  }

  draw() {
    const {context, width} = prepareCanvas(this.canvas, this.height);
    this.width = width;
    this.bins = this.makeBins();
    const peak = Math.max(...this.bins.map((bin) => bin.total)) || 1;
    const decade = 10 ** Math.floor(Math.log10(peak / 4));
    const gridStep = [1, 2, 5, 10].map((n) => n * decade).find((step) => step * 4 >= peak);
    const top = Math.ceil(peak / gridStep) * gridStep;
    this.yOf = (rate) => PLOT.top + PLOT.height * (1 - rate / top);

    this.drawAxes(context, gridStep, top);
    context.beginPath();
    context.rect(PLOT.left, 0, this.plotWidth, this.height);
    context.clip();
    this.drawSeries(context);
    this.drawVitals(context);
    this.drawHoles(context);
    this.drawSelections(context);
  }

  drawAxes(context, gridStep, top) {
    const [line, muted] = [themeValue('line'), themeValue('muted')];
    const write = (text, x, y) => {
      context.fillStyle = muted;
      context.fillText(text, x, y);
      context.fillStyle = line;
    };
    context.textAlign = 'right';
    for (let rate = 0; rate <= top * 1.001; rate += gridStep) {
      write(
          rate.toLocaleString('en-US', {notation: 'compact', maximumSignificantDigits: 3}),
          PLOT.left - 8, this.yOf(rate));
      context.fillRect(PLOT.left, Math.round(this.yOf(rate)), this.plotWidth, 1);
    }
    this.recording.vitals.forEach(
        (sign, i) => write(sign.name, PLOT.left - 8, this.vitalsTop + (i + 0.5) * PLOT.vital));

    const {begin} = this.recording;
    const [first, last] =
        this.view.state.visible.map((slice) => begin + this.recording.timeOf(slice));
    const least = (last - first) * 90 / this.plotWidth;
    const step = TICK_STEPS.find((ms) => ms >= least) ?? Math.ceil(least / 86400e3) * 86400e3;
    const zone = new Date(first).getTimezoneOffset() * 60e3;
    context.textAlign = 'center';
    for (let time = Math.ceil((first - zone) / step) * step + zone; time < last; time += step) {
      const x = Math.round(this.xOfTime(time - begin));
      const label = step >= 86400e3 ? formatDate(time) :
                                      formatClock(
                                          time,
                                          step < 100      ? 2 :
                                              step < 1000 ? 1 :
                                                            0);
      context.fillStyle = line;
      context.fillRect(x, PLOT.top, 1, PLOT.height + 4);
      if (x < this.width - 34) write(label, x, PLOT.top + PLOT.height + 12);
    }
  }

  traceSteps(context, rates) {
    context.beginPath();
    this.bins.forEach(({range}, i) => {
      for (const slice of range) context.lineTo(this.xOf(slice), this.yOf(rates[i]));
    });
  }

  drawSeries(context) {
    // From the top down, each layer covering the lower part of the last.
    const {series, matchSeries} = this.view;
    const heights = this.bins.map((bin) => bin.total);
    for (let layer = series.length - 1; layer >= 0; layer--) {
      this.traceSteps(context, heights);
      context.lineTo(this.width, this.yOf(0));
      context.lineTo(PLOT.left, this.yOf(0));
      context.fillStyle = series[layer].color;
      context.fill();
      this.bins.forEach((bin, i) => heights[i] -= bin.rates[layer]);
    }
    if (!matchSeries) return;
    this.traceSteps(context, this.bins.map((bin) => bin.match));
    for (const [color, width] of [['card', 4], ['match', 2]]) {
      context.strokeStyle = themeValue(color);
      context.lineWidth = width;
      context.stroke();
    }
  }

  drawVitals(context) {
    const [page, accent, alarm] = ['page', 'accent', 'grew'].map(themeValue);
    this.recording.vitals.forEach((sign, i) => {
      const y = this.vitalsTop + i * PLOT.vital + 1;
      const busy = sign.name === VITAL_SIGNS[0];
      context.fillStyle = page;
      context.fillRect(PLOT.left, y, this.plotWidth, PLOT.vital - 2);
      context.fillStyle = busy ? accent : alarm;
      for (const {range} of this.bins) {
        const share = Math.min((this.recording.vitalSign(sign, range) ?? 0) / 100, 1);
        const [left, right] = range.map((slice) => Math.round(this.xOf(slice)));
        // Ten percent of pressure already matters, so low values are stretched.
        context.globalAlpha = 0.85 * (busy ? share : share ** 0.6);
        context.fillRect(left, y, right - left, PLOT.vital - 2);
      }
      context.globalAlpha = 1;
    });
  }

  // In pixels, and at least wide enough to see and to point at.
  extentOf(hole) {
    const [left, right] = [this.xOfTime(hole.begin), this.xOfTime(hole.end)];
    return right - left < 3 && hole.end > 0 ? [left - 1.5, right + 1.5] : [left, right];
  }

  // Every hole has a mark above the plot. Those in which nothing was sampled are hatched too.
  drawHoles(context) {
    context.fillStyle = context.strokeStyle = themeValue('hole');
    context.lineWidth = 1;
    const blind = ['not_recording', 'evicted', 'damaged'];
    if (this.recording.measure === 'waits') blind.push('no_waits');
    for (const hole of this.recording.holes) {
      const [left, right] = this.extentOf(hole).map((x) => clamp(x, 0, this.width));
      if (right <= left) continue;
      context.fillRect(left, PLOT.top - 4, right - left, 3);
      if (!blind.includes(hole.cause)) continue;
      context.save();
      context.beginPath();
      context.rect(left, PLOT.top, right - left, PLOT.height);
      context.clip();
      context.beginPath();
      for (let x = left - PLOT.height; x < right; x += 8) {
        context.moveTo(x, PLOT.top + PLOT.height);
        context.lineTo(x + PLOT.height, PLOT.top);
      }
      context.globalAlpha = 0.45;
      context.stroke();
      context.restore();
    }
  }

  drawSelections(context) {
    const {range, baseline} = this.view.state;
    context.textAlign = 'center';
    if (this.view.isWhole(range) && !baseline) {
      context.fillStyle = themeValue('muted');
      return context.fillText('Drag to select a range', PLOT.left + this.plotWidth / 2, 7);
    }
    const selections = [[baseline, 'baseline', 'baseline '], [range, 'accent', '']]
                           .filter(([slices]) => slices)
                           .map(
                               ([slices, color, label]) =>
                                   ({slices, color, label, x: slices.map((s) => this.xOf(s))}));

    context.fillStyle = themeValue('card');
    context.globalAlpha = 0.55;
    let lit = 0;
    for (const [left, right] of [...selections.map(({x}) => x), [this.width, this.width]].sort(
             (a, b) => a[0] - b[0])) {
      if (left > lit) context.fillRect(lit, PLOT.top, left - lit, PLOT.height);
      lit = Math.max(lit, right);
    }
    context.globalAlpha = 1;
    for (const {slices: [from, to], color, label, x: [left, right]} of selections) {
      context.fillStyle = context.strokeStyle = themeValue(color);
      context.lineWidth = 1.5;
      context.strokeRect(left, PLOT.top, right - left, PLOT.height);
      for (const x of [left, right])
        context.fillRect(x - 2, PLOT.top + PLOT.height / 2 - 10, 4, 20);
      if (right < PLOT.left || left > this.width) continue;
      const text = label + formatDuration(this.recording.timeOf(to) - this.recording.timeOf(from));
      const half = context.measureText(text).width / 2;
      context.fillText(text, clamp((left + right) / 2, PLOT.left + half, this.width - half - 6), 7);
    }
  }

  // What a press there would take hold of: an edge of a selection, or its label to move it.
  gripAt({offsetX, offsetY}) {
    for (const which of ['range', 'baseline']) {
      const slices = this.view.state[which];
      if (!slices || this.view.isWhole(slices)) continue;
      const [left, right] = slices.map((slice) => this.xOf(slice));
      if (Math.abs(offsetX - left) <= GRIP_PIXELS) return {which, anchor: slices[1]};
      if (Math.abs(offsetX - right) <= GRIP_PIXELS) return {which, anchor: slices[0]};
      if (offsetY < PLOT.top && offsetX > left && offsetX < right) {
        return {which, carried: this.sliceAt(offsetX) - slices[0]};
      }
    }
    return null;
  }

  onPress(event) {
    if (event.button !== 0) return;
    const fresh = {
      which: event.shiftKey ? 'baseline' : 'range',
      fresh: true,
      anchor: Math.round(this.sliceAt(event.offsetX))
    };
    this.drag = {...(!event.shiftKey && this.gripAt(event) || fresh), x: event.offsetX};
    this.canvas.setPointerCapture(event.pointerId);
  }

  onMove(event) {
    const {drag, view} = this;
    if (!drag) return this.onHover(event);
    drag.moved ||= Math.abs(event.offsetX - drag.x) >= 3;
    if (!drag.moved) return;
    hideTooltip();
    const at = this.sliceAt(event.offsetX);
    if (drag.carried !== undefined) {
      const [from, to] = view.state[drag.which];
      return view.set({[drag.which]: this.placed(at - drag.carried, to - from)});
    }
    const length = Math.max(Math.abs(Math.round(at) - drag.anchor), 1);
    view.set({[drag.which]: this.placed(Math.min(at, drag.anchor), length)});
  }

  onRelease() {
    const {drag, view} = this;
    this.drag = null;
    if (drag?.fresh && !drag.moved) {
      view.set(drag.which === 'range' ? {range: view.state.visible} : {baseline: null});
    }
  }

  // A range of that length, as near to `from` as the recording allows.
  placed(from, length) {
    const start = clamp(Math.round(from), 0, this.recording.slices - length);
    return [start, start + length];
  }

  onWheel(event) {
    const [from, to] = this.view.state.visible;
    const {slices} = this.recording;
    if (event.ctrlKey || event.metaKey) {
      const scaled = (to - from) * Math.exp(clamp(event.deltaY, -60, 60) / 200);
      const length = clamp(
          event.deltaY > 0 ? Math.ceil(scaled) : Math.floor(scaled), Math.min(10, slices), slices);
      const at = this.sliceAt(event.offsetX);
      this.view.set({visible: this.placed(at - (at - from) * length / (to - from), length)});
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      const shift = Math.ceil(Math.abs(event.deltaX) / this.plotWidth * (to - from));
      this.view.set({visible: this.placed(from + Math.sign(event.deltaX) * shift, to - from)});
    } else {
      return;
    }
    event.preventDefault();
  }

  // The arrows move the range, and with Shift its end.
  onKey(event) {
    const direction = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (!direction) return;
    event.preventDefault();
    const [from, to] = this.view.state.range;
    const shift = direction * Math.ceil((to - from) / 4);
    this.view.set({
      range: event.shiftKey ? [from, clamp(to + shift, from + 1, this.recording.slices)] :
                              this.placed(from + shift, to - from)
    });
  }

  onHover(event) {
    const grip = this.gripAt(event);
    this.canvas.style.cursor = !grip ? '' : grip.carried === undefined ? 'ew-resize' : 'grab';
    const slice = Math.min(Math.floor(this.sliceAt(event.offsetX)), this.recording.slices - 1);
    const bin = this.bins.find(({range}) => slice >= range[0] && slice < range[1]);
    if (!bin || event.offsetX < PLOT.left) return hideTooltip();

    const {recording} = this;
    const lines =
        [`${recording.describeRange(bin.range)}: ${formatNumber(bin.total)} ${recording.unit}`];
    if (event.offsetY < this.vitalsTop) {
      this.view.series.forEach(({name, color}, i) => {
        if (bin.rates[i] > 0) lines.push([swatch(color), `${formatNumber(bin.rates[i])}  ${name}`]);
      });
    } else {
      for (const sign of recording.vitals) {
        const percent = recording.vitalSign(sign, bin.range);
        if (percent !== null) lines.push(`${sign.name} ${Math.round(percent)}%`);
      }
    }
    const holes = recording.holes.filter((hole) => {
      const [left, right] = this.extentOf(hole);
      return event.offsetX >= left && event.offsetX <= right;
    });
    for (const hole of holes.slice(0, 5))
      lines.push([swatch(themeValue('hole')), describeHole(hole)]);
    showTooltip(event, lines);
  }
}
