// A lane for each thread, under the timeline, coloured by what the thread was doing.
import {Axis} from './axis.js';
import {REASON_COLORS} from './colors.js';
import {
  byId,
  element,
  hideTooltip,
  keyedButton,
  prepareCanvas,
  refill,
  remark,
  showTooltip,
  swatch,
  themeValue,
} from './dom.js';
import {counted, formatDuration, formatSpan, hull, lengthOf} from './format.js';
import {inZoomedGroup, passes} from './selection.js';
import {Tally} from './stacks.js';
import {NO_FILTER, NO_FUNCTION} from './state.js';

/** @import {Sheet, Task} from './sheet.js' */
/** @import {Choices} from './state.js' */

const LANE_HEIGHT = 15;
const LANES_AT_FIRST = 16;
const MOST_LANES = 512;
const COLUMN_PIXELS = 2;
const LANE_STATES = [...Object.keys(REASON_COLORS), 'idle'];
// Healthy threads spend much of their time in these.
const ROUTINE_REASONS = ['sleep', 'poll', 'condition', 'child'];

/**
 * One entry of a thread for some time. `share` of that time is the entry's.
 * @typedef {{entry: number, span: Span, slices: Span, share: number}} Stretch
 */
/** @typedef {{task: Task, score: number, wanted: boolean, holders: Tally<number>, stretches: Stretch[]}} Lane */

/**
 * Every thread of the sheet by its ID, scored by what it did in the range.
 * @param {Sheet} sheet
 * @param {Choices} choices
 */
function scoreLanes(sheet, {state, range}) {
  /** @type {Map<number, Lane>} */
  const lanes = new Map();
  // A chosen thread is seen beside the others.
  const filter = {...state, tid: 0};
  for (const task of sheet.tasks) {
    const lane = lanes.get(task.tid) ?? {
      task,
      score: 0,
      wanted: false,
      holders: new Tally(),
      stretches: [],
    };
    lane.wanted ||=
      passes(task, filter, sheet) && inZoomedGroup(task, state) && (state.idle || !task.idle);
    if (task.tid > 0) lanes.set(task.tid, lane);
  }
  sheet.sumEntries(sheet.slicesOf(range)).forEach((weight, entry) => {
    const task = sheet.taskOf(entry);
    const lane = lanes.get(task.tid);
    if (weight === 0 || !lane) return;
    lane.task = task;
    if (task.idle) return;
    lane.score += weight * (ROUTINE_REASONS.includes(task.reason) ? 0.05 : task.holder > 0 ? 4 : 1);
    if (task.holder > 0) lane.holders.add(task.holder, weight);
  });
  return lanes;
}

/**
 * The most telling lanes and those that they waited for. Each process's are together, with holders
 * first.
 * @param {Map<number, Lane>} lanes
 * @param {number} chosenTid
 * @param {number} count
 */
function chooseLanes(lanes, chosenTid, count) {
  /** @type {(lane: Lane) => number} */
  const nearness = (lane) =>
    lane.task.tid === chosenTid ? 2 : Number(lane.holders.has(chosenTid));
  const ranked = [...lanes.values()]
    .filter(({wanted}) => wanted)
    .sort((a, b) => nearness(b) - nearness(a) || b.score - a.score);
  const shown = new Set(ranked.slice(0, count));
  const holders = new Set();
  for (const lane of shown) {
    const holder = lanes.get(lane.holders.heaviestFirst[0]?.[0]);
    if (!holder || shown.size >= 2 * count) continue;
    shown.add(holder);
    holders.add(holder);
  }
  const pids = [...new Set([...shown].map(({task}) => task.pid))];
  const ordered = [...shown].sort(
    (a, b) =>
      pids.indexOf(a.task.pid) - pids.indexOf(b.task.pid) ||
      Number(holders.has(b)) - Number(holders.has(a)) ||
      a.task.tid - b.task.tid,
  );
  return {ordered, hidden: ranked.filter((lane) => !shown.has(lane)).length};
}

/**
 * @param {Sheet} sheet
 * @param {Lane[]} lanes
 */
function addStretches(sheet, lanes) {
  const byTid = new Map(lanes.map((lane) => [lane.task.tid, lane]));
  const ofTask = sheet.tasks.map((task) => byTid.get(task.tid));
  sheet.cellEntry.forEach((entry, cell) => {
    const lane = ofTask[sheet.entryTask[entry]];
    if (!lane) return;
    /** @type {Span} */
    const slices = [sheet.cellSlice[cell], sheet.cellSlice[cell] + sheet.cellExtent[cell]];
    const [begin, end] = slices.map((slice) => sheet.timeOf(slice));
    const ms = sheet.clock ? sheet.cellWeight[cell] / 1e6 : end - begin;
    // A CPU sample stands for the period before it, which may be longer than its slice.
    const longer = ms > end - begin && sheet.resolution === 1 && !isWaiting(sheet.taskOf(entry));
    /** @type {Span} */
    const span = [longer ? end - ms : begin, end];
    lane.stretches.push({entry, span, slices, share: ms / lengthOf(span)});
  });
}

/** @type {(task: Task) => boolean} */
const isWaiting = ({reason}) => reason !== '' && reason !== 'running';
/** @type {(task: Task) => string} */
const stateOf = ({idle, reason}) => (idle ? 'idle' : reason || 'running');
/** @type {(state: string) => string} */
const stateColor = (state) => REASON_COLORS[state] ?? themeValue('neutral');

export class Lanes {
  #count = LANES_AT_FIRST;

  /** @param {Choices} choices */
  constructor(choices) {
    this.choices = choices;
  }

  /** @param {string} text */
  say(text) {
    refill(byId('lanes'), [remark(text)]);
    byId('lane-key').replaceChildren();
  }

  /** @param {Sheet} sheet Of the visible time. */
  draw(sheet) {
    const {choices} = this;
    if (sheet.fromSummaries)
      return this.say(
        `Threads are shown when the timeline has at most ${formatDuration(sheet.longestWithStacks)}. Select a range, and press Magnify.`,
      );
    const lanes = scoreLanes(sheet, choices);
    const {ordered, hidden} = chooseLanes(lanes, choices.state.tid, this.#count);
    if (ordered.length === 0)
      return this.say('No thread that passes the filter did anything in the visible time.');
    addStretches(sheet, ordered);
    const canvases = ordered.map(() => element('canvas', {}));
    const rows = ordered.map((lane, i) =>
      element(
        'div',
        {className: 'lane'},
        element('div', {}, this.#label(lane), ...this.#holderLink(lane, lanes)),
        canvases[i],
      ),
    );
    const more = () => {
      this.#count *= 2;
      this.draw(sheet);
    };
    const rest = `${counted(hidden, 'more thread')}`;
    refill(byId('lanes'), [
      ...rows,
      ...(hidden === 0
        ? []
        : this.#count < MOST_LANES
          ? [keyedButton('more', {onclick: more, className: 'more'}, `Show some of ${rest}`)]
          : [remark(`Filter to see ${rest}.`)]),
    ]);

    const seen = new Set(
      ordered.flatMap((lane, i) => [...this.#paint(sheet, lane, canvases[i], lanes)]),
    );
    byId('lane-key').replaceChildren(
      ...LANE_STATES.filter((state) => seen.has(state)).map((state) =>
        element('span', {}, swatch(stateColor(state)), state),
      ),
    );
  }

  /**
   * Shows one thread's stacks.
   * @param {number} tid
   * @param {Span | null} range
   */
  #goTo(tid, range, idle = this.choices.state.idle) {
    const {choices} = this;
    const view = choices.source.measures.includes('wall') ? 'wall' : choices.state.view;
    choices.set({
      ...NO_FILTER,
      ...NO_FUNCTION,
      tid,
      view,
      range,
      idle,
      baseline: null,
      zoom: [],
      search: '',
      lanes: 'on',
    });
  }

  /** @param {Lane} lane */
  #label({task: {tid, thread, program, pid}}) {
    const {choices} = this;
    const chosen = choices.state.tid === tid;
    const onclick = () => (chosen ? choices.set({tid: 0}) : this.#goTo(tid, choices.state.range));
    const title = `Thread ${tid} (${thread}) of ${program}, pid ${pid}`;
    return keyedButton(
      String(tid),
      {onclick, title, className: 'thread', ariaPressed: String(chosen)},
      element('span', {}, thread),
      element('small', {}, String(tid)),
    );
  }

  /**
   * @param {Lane} lane
   * @param {Map<number, Lane>} lanes
   */
  #holderLink(lane, lanes) {
    const [tid] = lane.holders.heaviestFirst[0] ?? [];
    if (!tid) return [];
    const onclick = () => this.#goTo(tid, this.choices.state.range);
    const title = `It waited for ${describeThread(tid, lanes)}. Show what that was doing`;
    return [
      keyedButton(`holder of ${lane.task.tid}`, {onclick, title, className: 'holder'}, `→ ${tid}`),
    ];
  }

  /**
   * Each column is shared among the states by their time. Returns the states that it drew.
   * @param {Sheet} sheet
   * @param {Lane} lane
   * @param {HTMLCanvasElement} canvas
   * @param {Map<number, Lane>} lanes
   */
  #paint(sheet, lane, canvas, lanes) {
    const {context, width} = prepareCanvas(canvas, LANE_HEIGHT);
    const axis = new Axis(this.choices.visible, 0, width);
    const columns = Math.ceil(width / COLUMN_PIXELS);
    const shares = LANE_STATES.map(() => new Float32Array(columns));
    const totals = new Float32Array(columns);
    for (const {entry, span, share} of lane.stretches) {
      const own =
        shares[LANE_STATES.indexOf(stateOf(sheet.taskOf(entry)))] ??
        shares[LANE_STATES.indexOf('other')];
      const left = axis.xOf(span[0]) / COLUMN_PIXELS;
      const right = axis.xOf(span[1]) / COLUMN_PIXELS;
      for (
        let column = Math.max(Math.floor(left), 0);
        column < Math.min(right, columns);
        column++
      ) {
        const part = share * (Math.min(right, column + 1) - Math.max(left, column));
        own[column] += part;
        totals[column] += part;
      }
    }
    const seen = new Set();
    const filled = new Float32Array(columns);
    shares.forEach((own, i) => {
      context.fillStyle = stateColor(LANE_STATES[i]);
      own.forEach((share, column) => {
        if (share === 0) return;
        const height = (LANE_HEIGHT * share) / Math.max(totals[column], 1);
        filled[column] += height;
        context.fillRect(
          column * COLUMN_PIXELS,
          LANE_HEIGHT - filled[column],
          COLUMN_PIXELS,
          height,
        );
        seen.add(LANE_STATES[i]);
      });
    });
    context.fillStyle = themeValue('card');
    for (const {entry, span} of lane.stretches) {
      const isOneSample = !isWaiting(sheet.taskOf(entry)) && lengthOf(span) > sheet.step + 0.001;
      if (isOneSample && lengthOf(span) > 6 * axis.msPerPixel)
        context.fillRect(axis.xOf(span[1]) - 1, 0, 1, LANE_HEIGHT);
    }
    const [left, right] = axis.extentOf(this.choices.range);
    context.globalAlpha = 0.5;
    context.fillRect(0, 0, Math.max(left, 0), LANE_HEIGHT);
    context.fillRect(right, 0, width, LANE_HEIGHT);

    canvas.onpointerleave = hideTooltip;
    canvas.onpointermove = (event) => {
      const stretch = stretchAt(sheet, lane, axis.timeAt(event.offsetX));
      canvas.style.cursor = stretch ? 'pointer' : '';
      showTooltip(event, stretch ? describeStretch(sheet, stretch, lanes) : []);
    };
    canvas.onclick = (event) => {
      const stretch = stretchAt(sheet, lane, axis.timeAt(event.offsetX));
      if (!stretch) return;
      const {holder, tid, idle} = sheet.taskOf(stretch.entry);
      const [from, to] = stretch.slices;
      this.#goTo(
        holder || tid,
        [sheet.timeOf(from), sheet.timeOf(to)],
        idle || this.choices.state.idle,
      );
    };
    return seen;
  }
}

/** @type {(tid: number, lanes: Map<number, Lane>) => string} */
const describeThread = (tid, lanes) =>
  `thread ${tid}` + (lanes.has(tid) ? ` (${lanes.get(tid)?.task.thread})` : '');

/**
 * What the thread mostly did then: one sample, or the whole of one wait.
 * @param {Sheet} sheet
 * @param {Lane} lane
 * @param {number} time
 */
function stretchAt(sheet, lane, time) {
  const found = lane.stretches
    .filter(({span}) => time >= span[0] && time < span[1])
    .sort((a, b) => b.share - a.share)
    .at(0);
  if (!found || !isWaiting(sheet.taskOf(found.entry))) return found;
  const whole = {...found};
  const same = lane.stretches.filter(({entry}) => entry === found.entry);
  for (const {span, slices} of [...same, ...same.toReversed()]) {
    if (slices[0] > whole.slices[1] || slices[1] < whole.slices[0]) continue;
    whole.span = hull(whole.span, span);
    whole.slices = hull(whole.slices, slices);
  }
  return whole;
}

/**
 * @param {Sheet} sheet
 * @param {Stretch} stretch
 * @param {Map<number, Lane>} lanes
 */
function describeStretch(sheet, {entry, span}, lanes) {
  const task = sheet.taskOf(entry);
  const functions = sheet
    .pathTo(sheet.entrySite[entry])
    .slice(-3)
    .reverse()
    .map((node) => sheet.functionAt(node).name.slice(0, 200));
  return [
    [
      swatch(stateColor(stateOf(task))),
      `${task.reason || 'running'}${task.idle ? ', idle' : ''}: ${describeThread(task.tid, lanes)} of ${task.program}`,
    ],
    `${formatSpan(span)}, ${formatDuration(lengthOf(span))}`,
    'in ' + functions.join(', under '),
    task.holder > 0
      ? `Waited for ${describeThread(task.holder, lanes)}. Click to see what that did.`
      : 'Click for the stack.',
  ];
}
