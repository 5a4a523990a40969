// What the reader has chosen. It lives in the address, so that a link shows the same view and the
// browser's Back undoes a step.
import {clamp, hull, lengthOf} from './format.js';

export const SHORTEST_VIEW = 20;
// After a longer pause, the next turn of the wheel or key is a step of its own.
const GESTURE_LASTS = 1500;

/**
 * @typedef {object} State
 * @property {Measure} view
 * @property {string} event
 * @property {Span | null} visible Null is all that is held.
 * @property {number} follow If above 0, so much is visible, up to the present.
 * @property {Span | null} range Null is all that is visible.
 * @property {Span | null} baseline
 * @property {boolean} stacks Whether to read every sample of them, however long that takes.
 * @property {string} group Empty for the view's own.
 * @property {string} unit
 * @property {string} pod
 * @property {string} container
 * @property {string} program
 * @property {number} pid
 * @property {number} tid
 * @property {boolean} idle
 * @property {string} lanes "on", "off", or empty for the view's own choice.
 * @property {number[]} zoom The hashes of a group, and of the functions below it.
 * @property {string} function The one that is selected.
 * @property {string} binary Its binary, or empty for any.
 * @property {string} search
 * @property {string} sort
 */

export const NO_FILTER = {unit: '', pod: '', container: '', program: '', pid: 0, tid: 0};
export const NO_FUNCTION = {function: '', binary: ''};

/** @type {(view: Measure) => State} */
const initialState = (view) => ({
  view,
  event: '',
  visible: null,
  follow: 0,
  range: null,
  baseline: null,
  stacks: false,
  group: '',
  ...NO_FILTER,
  idle: false,
  lanes: '',
  zoom: [],
  ...NO_FUNCTION,
  search: '',
  sort: 'self',
});

/** @type {(state: State, initial: State) => string} */
function toFragment(state, initial) {
  const fields = new URLSearchParams();
  for (const name of /** @type {(keyof State)[]} */ (Object.keys(state))) {
    if (String(state[name]) === String(initial[name])) continue;
    fields.set(
      name,
      name === 'zoom' ? state.zoom.map((hash) => hash.toString(36)).join('.') : String(state[name]),
    );
  }
  return fields.toString().replaceAll('%2C', ',');
}

/**
 * A field that makes no sense is left out.
 * @type {(fragment: string, initial: State, measures: Measure[]) => State}
 */
function fromFragment(fragment, initial, measures) {
  const given = new URLSearchParams(fragment);
  const state = {...initial};
  for (const name of /** @type {const} */ ([
    'event',
    'group',
    'unit',
    'pod',
    'container',
    'program',
    'lanes',
    'function',
    'binary',
    'search',
  ])) {
    state[name] = given.get(name) ?? '';
  }
  for (const name of /** @type {const} */ (['follow', 'pid', 'tid'])) {
    if (/^\d{1,9}$/.test(given.get(name) ?? '')) state[name] = Number(given.get(name));
  }
  for (const name of /** @type {const} */ (['visible', 'range', 'baseline'])) {
    const [begin, end] =
      /^(\d{1,13}),(\d{1,13})$/
        .exec(given.get(name) ?? '')
        ?.slice(1)
        .map(Number) ?? [];
    if (begin < end) state[name] = [begin, end];
  }
  state.view = measures.find((measure) => measure === given.get('view')) ?? initial.view;
  state.stacks = given.get('stacks') === 'true';
  state.idle = given.get('idle') === 'true';
  state.sort = given.get('sort') === 'total' ? 'total' : 'self';
  state.zoom =
    given
      .get('zoom')
      ?.match(/[0-9a-z]+/g)
      ?.map((hash) => Number.parseInt(hash, 36)) ?? [];
  return state;
}

export class Choices {
  /** The gesture that the last step belongs to. */
  #gesture = '';
  #gestureTime = 0;
  #addressTimer = 0;
  #latestStep = 0;

  /**
   * @param {{held: Span, opening: Measure, measures: Measure[]}} source
   * @param {() => void} onChange
   */
  constructor(source, onChange) {
    this.source = source;
    this.onChange = onChange;
    /** What "all" means. It stays while the daemon records on, so that the view holds still. */
    this.all = source.held;
    this.initial = initialState(source.opening);
    this.state = this.#read();
    this.#latestStep = this.step;
    window.addEventListener('popstate', () => {
      clearTimeout(this.#addressTimer);
      this.#gesture = '';
      this.state = this.#read();
      onChange();
    });
  }

  #read() {
    return fromFragment(location.hash.slice(1), this.initial, this.source.measures);
  }

  /** @returns {Span} */
  get visible() {
    const end = this.source.held[1];
    return this.state.follow > 0
      ? [end - this.state.follow, end]
      : (this.state.visible ?? this.all);
  }

  get range() {
    return this.state.range ?? this.visible;
  }

  /** How many steps Back can undo without leaving the page. */
  get step() {
    return Number(history.state ?? 0);
  }

  get canRedo() {
    return this.step < this.#latestStep;
  }

  get inGesture() {
    return this.#gesture !== '';
  }

  /**
   * Takes a step. Those of one gesture in a row, such as a drag, are one.
   * @param {Partial<State>} changes
   */
  set(changes, gesture = '') {
    const moves = ['visible', 'follow', 'range', 'baseline'].some((name) => name in changes);
    // To choose a time is to stop following the present.
    const held = moves && this.state.follow > 0 ? {follow: 0, visible: this.visible} : {};
    const next = {...this.state, ...held, ...changes};
    for (const name of /** @type {const} */ (['visible', 'range', 'baseline'])) {
      const span = next[name];
      if (span)
        next[name] = [Math.round(span[0]), Math.max(Math.round(span[1]), Math.round(span[0]) + 1)];
    }
    // Reading all stacks can take minutes, so it was asked for of those spans alone.
    const read = [null, this.range, this.state.baseline].map(String);
    const isNew = [next.range ?? next.visible ?? this.all, next.baseline].some(
      (span) => !read.includes(String(span)),
    );
    if (isNew || next.follow > 0) next.stacks = false;
    if (toFragment(next, this.initial) === toFragment(this.state, this.initial)) return;
    const goesOn = gesture === 'drag' || performance.now() - this.#gestureTime < GESTURE_LASTS;
    this.#gestureTime = performance.now();
    if (gesture !== '' && gesture === this.#gesture && goesOn) return this.amend(next);
    this.#writeAddress();
    this.#gesture = gesture;
    this.state = next;
    this.#latestStep = this.step + 1;
    history.pushState(this.#latestStep, '', '#' + toFragment(next, this.initial));
    this.onChange();
  }

  /**
   * Changes the last step. Browsers limit changes of address, so that waits for a pause.
   * @param {Partial<State>} changes
   */
  amend(changes) {
    this.state = {...this.state, ...changes};
    clearTimeout(this.#addressTimer);
    this.#addressTimer = setTimeout(() => this.#writeAddress(), 100);
    this.onChange();
  }

  endGesture() {
    this.#writeAddress();
    this.#gesture = '';
    this.onChange();
  }

  #writeAddress() {
    clearTimeout(this.#addressTimer);
    const fragment = toFragment(this.state, this.initial);
    if (fragment !== location.hash.slice(1)) history.replaceState(this.step, '', '#' + fragment);
  }

  /**
   * A span of that length, as near to `begin` as what is held allows.
   * @param {number} begin
   * @param {number} length
   * @returns {Span}
   */
  placed(begin, length) {
    const limits = hull(this.source.held, this.visible);
    length = Math.min(length, lengthOf(limits));
    begin = clamp(begin, limits[0], limits[1] - length);
    return [begin, begin + length];
  }

  /**
   * The span with some time on either side.
   * @param {Span} span
   */
  surroundings(span) {
    const length = Math.max(1.3 * lengthOf(span), SHORTEST_VIEW);
    return hull(span, this.placed((span[0] + span[1] - length) / 2, length));
  }

  /**
   * Takes a step, and moves the timeline if the new range or baseline would be off it.
   * @param {Partial<State> & {range: Span}} changes
   */
  reveal(changes, gesture = '') {
    const needed = hull(changes.range, changes.baseline ?? changes.range);
    const [begin, end] = this.visible;
    const shown = needed[0] >= begin && needed[1] <= end;
    this.set(shown ? changes : {visible: this.surroundings(needed), ...changes}, gesture);
  }

  /**
   * Makes the visible time `factor` times as long. The time `at` stays where it is.
   * @param {number} factor
   */
  scale(factor, at = (this.range[0] + this.range[1]) / 2, gesture = '') {
    const [begin, end] = this.visible;
    const length = Math.max((end - begin) * factor, SHORTEST_VIEW);
    at = clamp(at, begin, end);
    this.set({visible: this.placed(at - ((at - begin) * length) / (end - begin), length)}, gesture);
  }
}
