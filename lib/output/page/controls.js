// The buttons and lists that change what is chosen.
import {FRAME_KINDS, kindColor} from './colors.js';
import {byId, element, fieldById, swatch} from './dom.js';
import {clamp, formatPercent, lengthOf} from './format.js';
import {containerOf, passes} from './selection.js';
import {Tally} from './stacks.js';
import {NO_FILTER, NO_FUNCTION, SHORTEST_VIEW} from './state.js';

/** @import {Task} from './sheet.js' */
/** @import {Source} from './sources.js' */
/** @import {Stacks} from './stacks.js' */
/** @import {Choices, State} from './state.js' */

const MOST_OPTIONS = 1000;
/** @type {Span} */
const FOLLOWED_LENGTHS = [30e3, 120e3];

/**
 * For each list of the filter: its first option, and a task's value and label.
 * @type {Record<keyof typeof NO_FILTER, [string, (task: Task) => [string | number, string]]>}
 */
const FILTER_LISTS = {
  unit: ['All units', ({unit}) => [unit, unit]],
  pod: ['All pods', ({pod}) => [pod, pod]],
  container: ['All containers', (task) => [containerOf(task), containerOf(task)]],
  program: ['All processes', ({program}) => [program, program]],
  pid: ['All pids', ({pid, program, user}) => [pid, `${pid} ${program}${user && `, ${user}`}`]],
  tid: ['All threads', ({tid, thread}) => [tid, `${tid} ${thread}`]],
};
const FILTER_FIELDS = /** @type {(keyof typeof NO_FILTER)[]} */ (Object.keys(FILTER_LISTS));

/** @type {(state: State) => boolean} */
export const showsLanes = ({lanes, view}) => (lanes === '' ? view !== 'cpu' : lanes === 'on');

/**
 * The range stays, and the time just before it is the baseline, as in `profctl diff`. If more is
 * held after it, that is. Without a range, the two halves are compared.
 * @param {Choices} choices
 */
function startComparing(choices) {
  const [begin, end] = choices.range;
  const {held} = choices.source;
  const length = end - begin;
  const [before, after] = [Math.min(begin - held[0], length), Math.min(held[1] - end, length)];
  if (!choices.state.range || Math.max(before, after) < length / 20) {
    return choices.set({baseline: [begin, begin + length / 2], range: [begin + length / 2, end]});
  }
  choices.reveal({
    range: [begin, end],
    baseline: before >= after / 2 ? [begin - before, begin] : [end, end + after],
  });
}

/**
 * Drops the one choice that is the most particular.
 * @param {Choices} choices
 */
function stepOut(choices) {
  const {state} = choices;
  if (state.search !== '') choices.set({search: ''});
  else if (state.function !== '') choices.set(NO_FUNCTION);
  else if (state.zoom.length > 0) choices.set({zoom: []});
  else if (state.baseline) choices.set({baseline: null});
  else if (state.range) choices.set({range: null});
}

/**
 * What each button does; null while it can do nothing.
 * @param {Choices} choices
 * @returns {Record<string, (() => void) | null>}
 */
function buttonActions(choices) {
  const {state, visible} = choices;
  const {range, baseline} = state;
  /** @type {(changes: Partial<State>) => () => void} */
  const withAll = (changes) => () => {
    choices.all = choices.source.held;
    choices.set(changes);
    choices.onChange();
  };
  return {
    undo: choices.step > 0 ? () => history.back() : null,
    redo: choices.canRedo ? () => history.forward() : null,
    reset: withAll({...choices.initial, view: state.view}),
    follow: () =>
      choices.set(
        state.follow > 0
          ? {follow: 0}
          : {
              follow: clamp(lengthOf(visible), ...FOLLOWED_LENGTHS),
              visible: null,
              range: null,
              baseline: null,
            },
      ),
    all: withAll({visible: null}),
    wider: lengthOf(visible) < lengthOf(choices.source.held) ? () => choices.scale(3) : null,
    magnify:
      range && String(range) !== String(visible)
        ? () =>
            choices.set({
              visible: choices.placed(range[0], Math.max(lengthOf(range), SHORTEST_VIEW)),
            })
        : null,
    compare: () => (baseline ? choices.set({baseline: null}) : startComparing(choices)),
    swap: baseline && (() => choices.reveal({baseline: choices.range, range: baseline})),
    'show-lanes': () => choices.set({lanes: showsLanes(state) ? 'off' : 'on'}),
  };
}

const measureButtons = () => [...byId('measures').querySelectorAll('button')];

/**
 * @param {Choices} choices
 * @param {Source} source
 */
export function connectControls(choices, source) {
  for (const id of Object.keys(buttonActions(choices)))
    byId(id).onclick = () => buttonActions(choices)[id]?.();
  byId('follow').hidden = !source.isLive;
  for (const button of measureButtons()) {
    const view = /** @type {Measure} */ (button.value);
    button.disabled = view in source.absent;
    button.title = source.absent[view] ?? button.title;
    // A stack may be of one view alone.
    button.onclick = () =>
      view !== choices.state.view && choices.set({view, zoom: choices.state.zoom.slice(0, 1)});
  }
  byId('absent').textContent = [...new Set(Object.values(source.absent))].join(' · ');
  for (const field of FILTER_FIELDS) {
    const list = fieldById(field);
    list.onchange = () =>
      choices.set({[field]: NO_FILTER[field] === 0 ? Number(list.value) : list.value, zoom: []});
  }
  byId('group').onchange = () => choices.set({group: fieldById('group').value, zoom: []});
  byId('event').onchange = () => choices.set({event: fieldById('event').value});
  byId('idle').onchange = () => choices.set({idle: fieldById('idle').checked});
  byId('search').oninput = () => choices.set({search: fieldById('search').value}, 'typing');

  byId('frame-key').replaceChildren(
    ...Object.keys(FRAME_KINDS).map((kind) => element('span', {}, swatch(kindColor(kind)), kind)),
  );
  document.addEventListener('keydown', (event) => {
    if (event.target instanceof HTMLSelectElement) return;
    if (event.key === 'Escape') stepOut(choices);
    else if (event.key === '/' && event.target !== byId('search')) byId('search').focus();
    else return;
    event.preventDefault();
  });
}

/** @param {Choices} choices */
export function drawControls(choices) {
  const {state} = choices;
  // A button that was really disabled would lose the keyboard's focus.
  for (const [id, action] of Object.entries(buttonActions(choices)))
    byId(id).ariaDisabled = String(!action);
  const pressed = {
    follow: state.follow > 0,
    compare: state.baseline !== null,
    'show-lanes': showsLanes(state),
  };
  for (const [id, on] of Object.entries(pressed)) byId(id).ariaPressed = String(on);
  for (const button of measureButtons()) button.ariaPressed = String(button.value === state.view);
  byId('lanes-part').hidden = !showsLanes(state);
  byId('idle-choice').hidden = state.view === 'cpu';
  fieldById('idle').checked = state.idle;
  byId('by-reason').hidden = state.view === 'cpu';
  fieldById('group').value = state.group || (state.view === 'cpu' ? 'program' : '');
  if (fieldById('search').value !== state.search) fieldById('search').value = state.search;
}

/**
 * @param {string} id
 * @param {[value: string | number, label: string][]} options
 * @param {string | number} chosen
 */
function fillList(id, options, chosen) {
  const list = /** @type {HTMLSelectElement} */ (byId(id));
  const all = options.some(([value]) => value === chosen)
    ? options
    : [...options, [chosen, String(chosen)]];
  // New options would close a list that is open, which the live view would do all the time.
  const inUse =
    list === document.activeElement &&
    [...list.options].some(({value}) => value === String(chosen));
  if (!inUse)
    list.replaceChildren(
      ...all.map(([value, label]) =>
        element('option', {value: String(value)}, String(label).slice(0, 200)),
      ),
    );
  list.value = String(chosen);
  list.hidden = list.options.length < 2;
}

/**
 * Each list has what passes the others in the range, the busiest first.
 * @param {Stacks} stacks
 * @param {boolean} canChooseEvent
 */
export function drawFilterLists({sheet, state, weights}, canChooseEvent) {
  const ofTask = new Float64Array(sheet.tasks.length);
  weights.forEach((weight, entry) => (ofTask[sheet.entryTask[entry]] += weight));
  for (const field of FILTER_FIELDS) {
    const [all, optionOf] = FILTER_LISTS[field];
    const others = {...state, [field]: NO_FILTER[field]};
    /** @type {Tally<string | number>} */
    const tally = new Tally();
    const labels = new Map();
    let whole = 0;
    sheet.tasks.forEach((task, i) => {
      if (ofTask[i] === 0 || (task.idle && !state.idle) || !passes(task, others, sheet)) return;
      const [value, label] = optionOf(task);
      whole += ofTask[i];
      if (value) tally.add(value, ofTask[i]);
      labels.set(value, label);
    });
    const options = tally.heaviestFirst
      .slice(0, MOST_OPTIONS)
      .map(
        ([value, weight]) =>
          /** @type {[string | number, string]} */ ([
            value,
            `${labels.get(value)} (${formatPercent(weight, whole)})`,
          ]),
      );
    fillList(field, [[NO_FILTER[field], all], ...options], state[field]);
  }
  fillList(
    'event',
    canChooseEvent ? sheet.events.map((event) => [event, event]) : [],
    (canChooseEvent && !sheet.inThreads && state.event) || sheet.event,
  );
}
