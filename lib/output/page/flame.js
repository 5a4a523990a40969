// The flame graph, callers on top. A box is a range of entries; only visible boxes are visited.

const BOX_HEIGHT = 20;
const NARROWEST_BOX = 0.6;
const MOST_LEVELS = 600;
const MOST_CALLERS_SHOWN = 40;

class FlameGraph {
  constructor(canvas, view) {
    Object.assign(this, {canvas, view, levels: []});
    canvas.addEventListener('pointermove', (event) => {
      const box = this.boxAt(event);
      canvas.style.cursor = box ? 'pointer' : '';
      showTooltip(event, box ? this.describe(box) : []);
    });
    canvas.addEventListener('pointerleave', hideTooltip);
    canvas.addEventListener('click', (event) => {
      const box = this.boxAt(event);
      if (!box) return;
      hideTooltip();
      view.set({zoom: box.program < 0 ? null : {program: box.program, node: box.node}});
    });
  }

  get recording() {
    return this.view.recording;
  }

  // Node 0 stands for the program itself, and program -1 for everything.
  makeBox(program, node) {
    const {recording} = this;
    if (program < 0) return {program, node, low: 0, high: recording.entryNode.length};
    const {low, high} = recording.programs[program];
    return {
      program,
      node,
      low: recording.findEntry(low, high, node),
      high: recording.findEntry(low, high, recording.nodeEnd[node])
    };
  }

  // Calls visit(program, node, low, high) for each callee that has entries.
  forEachCallee(box, visit) {
    const {recording} = this;
    if (box.program < 0) {
      return recording.programs.forEach(({low, high}, program) => visit(program, 0, low, high));
    }
    let node = box.node + 1;
    for (let low = recording.findEntry(box.low, box.high, node); low < box.high;) {
      while (recording.nodeEnd[node] <= recording.entryNode[low]) node = recording.nodeEnd[node];
      const high = recording.findEntry(low, box.high, recording.nodeEnd[node]);
      visit(box.program, node, low, high);
      low = high;
    }
  }

  // The boxes from the root to the one zoomed into, as far as they have samples in the range.
  zoomPath(before) {
    const {zoom} = this.view.state;
    const nodes = [];
    for (let node = zoom?.node; node > 0; node = this.recording.nodeParent[node]) nodes.push(node);
    const path =
        zoom ? [...nodes, 0].reverse().map((node) => this.makeBox(zoom.program, node)) : [];
    const filled = path.filter((box) => before[box.high] > before[box.low]);
    return [this.makeBox(-1, 0), ...filled.slice(-MOST_CALLERS_SHOWN)];
  }

  layOut(width) {
    const before = this.view.sums('range');
    const path = this.zoomPath(before);
    const levels = path.map((box) => [{...box, x: 0, width, faded: box !== path.at(-1)}]);
    const scale = width / (before[path.at(-1).high] - before[path.at(-1).low]);
    while (levels.length < MOST_LEVELS) {
      const level = [];
      for (const caller of levels.at(-1)) {
        let x = caller.x;
        this.forEachCallee(caller, (program, node, low, high) => {
          const size = (before[high] - before[low]) * scale;
          if (size >= NARROWEST_BOX) level.push({program, node, low, high, x, width: size});
          x += size;
        });
      }
      if (level.length === 0) break;
      levels.push(level);
    }
    return levels;
  }

  functionOf(box) {
    return box.node > 0 ? this.recording.nodeFunction[box.node] : -1;
  }

  nameOf(box) {
    const {recording, view: {state}} = this;
    if (box.node > 0) return recording.functions[this.functionOf(box)];
    if (box.program >= 0) return recording.programs[box.program].name;
    return state.pid === null ? 'all' : `pid ${state.pid}`;
  }

  samplesOf(box, which) {
    const before = this.view.sums(which);
    return before[box.high] - before[box.low];
  }

  changeOf(box) {
    return this.view.compare(this.samplesOf(box, 'baseline'), this.samplesOf(box, 'range'));
  }

  // Programs are warm, libraries green and the kernel blue. A name always has the same shade.
  colorOf(fn, lightness) {
    const name = this.recording.functions[fn];
    let hash = 0;
    for (let i = 0; i < Math.min(name.length, 64); i++)
      hash = (hash * 31 + name.charCodeAt(i)) % 1009;
    const binary = this.recording.binaryOf(fn);
    const [hue, spread, saturation] = binary.kernel ? [200, 30, 65] :
        /\.so\b|^\[vdso/.test(binary.name)          ? [95, 55, 38] :
                                                      [14, 32, 85];
    const dark = lightness < 50;
    return `hsl(${hue + spread * hash / 1009} ${saturation * (dark ? 0.65 : 1)}% ${
        lightness + hash % 7 - 3}%)`;
  }

  // Layers of [color, opacity].
  paintOf(box, theme) {
    const {matches, state} = this.view;
    const fn = this.functionOf(box);
    if (matches?.byFunction[fn]) return [[theme.match, 0.6]];
    if (state.baseline) {
      const {was, is, delta, significant} = this.changeOf(box);
      const strength = significant ? 0.15 + 0.55 * Math.abs(delta) / Math.max(was, is) : 0;
      return [[theme.neutral, 1], [delta > 0 ? theme.grew : theme.shrank, strength]];
    }
    if (this.recording.inThreads) {
      // Colour means a reason here, so the callers have none.
      const color = REASON_COLORS[this.recording.nodeReason[box.node]];
      if (!color) return [[theme.neutral, 1]];
      return [[color, (this.recording.isReason(fn) ? 0.8 : 0.3) * (matches ? 0.45 : 1)]];
    }
    if (fn >= 0) return [[this.colorOf(fn, theme.lightness), matches ? 0.45 : 1]];
    return [
      box.program < 0 ? [theme.neutral, 1] : [this.recording.programs[box.program].color, 0.6]
    ];
  }

  draw() {
    const assumedWidth = this.canvas.clientWidth;
    this.levels = this.layOut(assumedWidth);
    const empty = this.view.sums('range').at(-1) === 0;
    const height = (this.levels.length + (empty ? 2 : 0)) * BOX_HEIGHT;
    const {context, width} = prepareCanvas(this.canvas, height);
    // The new height may have brought or removed a scroll bar.
    if (width !== assumedWidth) this.levels = this.layOut(width);
    const theme = Object.fromEntries(['text', 'muted', 'match', 'neutral', 'grew', 'shrank'].map(
        (name) => [name, themeValue(name)]));
    theme.lightness = Number(themeValue('box-light'));
    context.font = '11.5px ui-monospace, Menlo, Consolas, monospace';
    const letterWidth = context.measureText('m').width;

    this.levels.forEach((level, depth) => {
      const y = depth * BOX_HEIGHT;
      for (const box of level) {
        for (const [color, opacity] of this.paintOf(box, theme)) {
          context.fillStyle = color;
          context.globalAlpha = opacity * (box.faded ? 0.5 : 1);
          context.fillRect(box.x, y, box.width - (box.width > 3 ? 1 : 0), BOX_HEIGHT - 1);
        }
        const room = Math.floor((box.width - 8) / letterWidth);
        if (room < 3) continue;
        const name = this.nameOf(box);
        context.globalAlpha = 1;
        context.fillStyle = theme.text;
        context.fillText(
            name.length > room ? name.slice(0, room - 1) + '…' : name, box.x + 4,
            y + BOX_HEIGHT / 2, box.width - 6);
      }
    });
    context.fillStyle = theme.muted;
    if (empty) context.fillText(this.whyEmpty(), 4, 2 * BOX_HEIGHT);
  }

  whyEmpty() {
    const {recording, view} = this;
    if (recording.measure === 'waits' && recording.recordedSeconds(view.state.range) === 0) {
      return 'Waits were not recorded in this range. The top of the page says why.';
    }
    if (recording.idleThreads > 0) return 'Nothing in this range. Idle threads are not shown.';
    return recording.measure === 'waits' ? 'No waits in this range.' : 'No samples in this range.';
  }

  // The samples that end in the box, or whose wait has it as its site.
  selfOf(box) {
    const {recording} = this;
    const before = this.view.sums('range');
    if (!recording.inThreads) {
      return before[recording.findEntry(box.low, box.high, box.node + 1)] - before[box.low];
    }
    let self = 0;
    this.forEachCallee(box, (_, node, low, high) => {
      if (recording.isReason(recording.nodeFunction[node])) self += before[high] - before[low];
    });
    return self;
  }

  boxAt({offsetX, offsetY}) {
    return this.levels[Math.floor(offsetY / BOX_HEIGHT)]?.find(
        ({x, width}) => offsetX >= x && offsetX < x + width);
  }

  describe(box) {
    const {recording, view} = this;
    const before = view.sums('range');
    const amount = (samples) =>
        `${formatNumber(recording.rate(samples, view.state.range))} ${recording.unit} · ` +
        `${formatPercent(samples, before.at(-1))} · ${recording.describeSamples(samples)}`;
    const lines = [this.nameOf(box).slice(0, 1000)];
    if (box.node > 0 && !recording.isReason(this.functionOf(box))) {
      lines.push(
          `in ${recording.binaryOf(this.functionOf(box)).name}`,
          'Total: ' + amount(this.samplesOf(box, 'range')), 'Self: ' + amount(this.selfOf(box)));
    } else {
      lines.push(amount(this.samplesOf(box, 'range')));
    }
    if (view.state.baseline) {
      const {was, delta, significant} = this.changeOf(box);
      lines.push(
          `${formatSigned(delta)} ${recording.unit} from ${formatNumber(was)} in the baseline` +
          (significant ? '' : ', which is within sampling noise'));
    }
    return lines;
  }
}
