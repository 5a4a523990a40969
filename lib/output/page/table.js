// The hottest functions of what is zoomed into or, with a baseline, what changed there.
import {REASON_COLORS, kindColor} from './colors.js';
import {byId, element, keyedButton, refill, swatch} from './dom.js';
import {counted, formatNumber, formatPercent, formatSigned, hashOf} from './format.js';
import {findMatches, groupingOf, isSelected, parseSearch} from './selection.js';
import {Tally} from './stacks.js';
import {NO_FUNCTION} from './state.js';

/** @import {Comparison} from './diff.js' */
/** @import {Child} from './dom.js' */
/** @import {Frame} from './sheet.js' */
/** @import {Stacks} from './stacks.js' */
/** @import {Choices} from './state.js' */

const TABLE_ROWS = 30;

/** @typedef {[className: string, ...children: Child[]]} Cell */

/**
 * Calls `visit` for each function that is in a zoomed entry's stack and passes the search, once.
 * @param {Stacks} stacks
 * @param {(fn: number, entry: number, isSite: boolean) => void} visit
 */
function forEachFunction({sheet, state, zoomed}, visit) {
  const {entryNode, entrySite, entryTask, nodeCaller, nodeFunction} = sheet;
  const matches = state.search.trim() === '' ? null : findMatches(sheet, state);
  const lastEntry = new Int32Array(sheet.functions.length).fill(-1);
  for (const entry of zoomed) {
    const all = !matches || matches.byTask[entryTask[entry]];
    const site = nodeFunction[entrySite[entry]];
    // Below their sites all waits are in the same few functions, which would fill the table.
    for (
      let node = matches || !sheet.inThreads ? entryNode[entry] : entrySite[entry];
      node > 0;
      node = nodeCaller[node]
    ) {
      const fn = nodeFunction[node];
      if (lastEntry[fn] !== entry && (all || matches.byFunction[fn])) visit(fn, entry, fn === site);
      lastEntry[fn] = entry;
    }
  }
}

/** @param {Stacks} stacks */
function hottestFunctions(stacks) {
  const {sheet, weights} = stacks;
  const [self, total] = [0, 1].map(() => new Float64Array(sheet.functions.length));
  forEachFunction(stacks, (fn, entry, isSite) => {
    total[fn] += weights[entry];
    if (isSite) self[fn] += weights[entry];
  });
  const [first, second] = stacks.state.sort === 'total' ? [total, self] : [self, total];
  const hottest = [...total.keys()]
    .filter((fn) => total[fn] > 0 && sheet.functions[fn].kind !== 'reason')
    .sort((a, b) => first[b] - first[a] || second[b] - second[a])
    .slice(0, TABLE_ROWS);
  /** @type {Map<number, {programs: Tally<string>, reasons: Tally<string>}>} */
  const shares = new Map(hottest.map((fn) => [fn, {programs: new Tally(), reasons: new Tally()}]));
  forEachFunction(stacks, (fn, entry, isSite) => {
    const own = shares.get(fn);
    own?.programs.add(sheet.taskOf(entry).program, weights[entry]);
    if (isSite) own?.reasons.add(sheet.taskOf(entry).reason, weights[entry]);
  });
  return [...shares].map(([fn, {programs, reasons}]) => ({
    frame: sheet.functions[fn],
    self: self[fn],
    total: total[fn],
    programs: programs.heaviestFirst.map(([name]) => name),
    reasons: reasons.heaviestFirst.map(([name]) => name),
  }));
}

/** @type {(reasons: string[]) => Cell} */
const reasonCell = (reasons) =>
  reasons.length === 0
    ? ['reason']
    : ['reason', swatch(REASON_COLORS[reasons[0]]), reasons.join(', ')];
/** @type {(frame: Frame | null) => Cell} */
const binaryCell = (frame) =>
  frame?.binary ? ['binary', swatch(kindColor(frame.kind)), frame.binary] : ['binary'];

/**
 * @param {string} title
 * @param {Cell[]} headings
 * @param {{cells: Cell[], chosen: boolean, choose: () => void}[]} rows
 */
function drawTable(title, headings, rows) {
  byId('table-title').textContent = title;
  const head = headings.map(([className, ...children]) =>
    element('th', {className, scope: 'col'}, ...children),
  );
  const body = rows.map(({cells, chosen, choose}) =>
    element(
      'tr',
      {onclick: choose, className: chosen ? 'chosen' : ''},
      ...cells.map(([className, ...children]) => {
        const cell = element('td', {className}, ...children);
        cell.title = cell.textContent ?? '';
        return cell;
      }),
    ),
  );
  refill(
    byId('functions'),
    rows.length === 0
      ? []
      : [element('thead', {}, element('tr', {}, ...head)), element('tbody', {}, ...body)],
  );
}

/** @param {Stacks} stacks */
function describeZoom({zoomPath, sheet, state}) {
  const {group, node} = zoomPath[zoomPath.length - 1];
  if (group === null || zoomPath.length <= state.zoom.length) return '';
  return node > 0 ? ` under ${sheet.functionAt(node).name} in ${group}` : ` in ${group}`;
}

/** @param {string} title */
export function drawNoTable(title) {
  drawTable(title, [], []);
}

/**
 * @param {Stacks} stacks
 * @param {Choices} choices
 */
export function drawHottest(stacks, choices) {
  const {sheet, state} = stacks;
  const whole = stacks.sumOf(stacks.zoomed);
  /** @type {(text: string, sort: string) => Cell[]} */
  const headingsOf = (text, sort) => [
    [
      'number',
      keyedButton(
        sort,
        {
          onclick: () => choices.set({sort}),
          title: 'Sort by this',
          ariaPressed: String(state.sort === sort),
        },
        `${text}, ${sheet.clock ? sheet.unit : '/s'}`,
      ),
    ],
    ['number percent', text + ' %'],
  ];
  /** @type {(weight: number) => Cell[]} */
  const cellsOf = (weight) => [
    ['number', formatNumber(stacks.rate(weight))],
    ['number percent', formatPercent(weight, whole)],
  ];
  const rows = hottestFunctions(stacks).map(({frame, self, total, programs, reasons}) => ({
    chosen: isSelected(frame, state),
    choose: () => choices.set({function: frame.name, binary: frame.binary}),
    cells: /** @type {Cell[]} */ ([
      ...cellsOf(self),
      ...cellsOf(total),
      ...(sheet.inThreads ? [reasonCell(reasons)] : []),
      ['process', programs[0] + (programs.length > 1 ? ` +${programs.length - 1}` : '')],
      ['name', keyedButton(String(frame.hash), {}, frame.name)],
      binaryCell(frame),
    ]),
  }));
  const none = stacks.zoomed.length > 0 ? 'No function matches the search' : 'No functions';
  drawTable(
    (rows.length === 0
      ? none
      : sheet.inThreads
        ? 'Functions with the most thread time'
        : 'Hottest functions') + describeZoom(stacks),
    [...headingsOf('Self', 'self'), ...headingsOf('Total', 'total'), ...namingHeadings(stacks)],
    rows,
  );
}

/** @type {(stacks: Stacks) => Cell[]} */
const namingHeadings = ({sheet}) => [
  .../** @type {Cell[]} */ (sheet.inThreads ? [['reason', 'Reason']] : []),
  ['process', 'Process'],
  ['name', 'Function'],
  ['binary', 'Binary'],
];

/**
 * @param {Comparison} comparison
 * @param {Choices} choices
 */
export function drawChanges(comparison, choices) {
  const stacks = comparison.sides[1];
  const {sheet, state} = stacks;
  const search = parseSearch(state.search);
  const matching = comparison.changes.filter(
    ({program, frame}) =>
      !search || [program, frame?.name ?? '', frame?.binary ?? ''].some(search.test),
  );
  const largest = new Set(
    matching
      .toSorted((a, b) => Math.abs(b.is - b.was) - Math.abs(a.is - a.was))
      .slice(0, TABLE_ROWS),
  );
  const rows = matching
    .filter((change, i) => i === 0 || largest.has(change))
    .map((change) => {
      const {program, reason, frame, was, is} = change;
      const remarks = [
        change.isRest && 'the rest of it',
        frame && change.withCallees && 'with its callees',
        change.hottestCallee && 'most in ' + change.hottestCallee,
      ]
        .filter(Boolean)
        .join(', ');
      const zoom = groupingOf(state) === 'program' ? [hashOf(program)] : state.zoom;
      return {
        chosen: frame !== null && isSelected(frame, state),
        choose: () =>
          choices.set(
            frame ? {function: frame.name, binary: frame.binary} : {...NO_FUNCTION, zoom},
          ),
        cells: /** @type {Cell[]} */ ([
          ['number ' + (is > was ? 'grew' : 'shrank'), formatSigned(is - was)],
          ['number percent', formatNumber(was)],
          ['number', formatNumber(is)],
          ...(sheet.inThreads ? [reasonCell([reason])] : []),
          ['process', program],
          [
            'name',
            keyedButton(
              [program, reason, frame?.hash].join(),
              {},
              frame?.name ?? '[the whole process]',
            ),
            element('small', {}, remarks && ' ' + remarks),
          ],
          binaryCell(frame),
        ]),
      };
    });
  if (comparison.sides.every((side) => side.zoomedWithIdle.length === 0))
    return drawNoTable('Neither the baseline nor the range has anything here');
  const {length} = comparison.changes;
  const title =
    length === 0
      ? 'Nothing changed by more than sampling noise'
      : rows.length === length
        ? 'What changed'
        : `${rows.length} of ${counted(length, 'change')}`;
  const unit = sheet.clock ? sheet.unit : '/s';
  drawTable(
    title + describeZoom(stacks),
    [
      ['number', `Change, ${unit}`],
      ['number percent', `Baseline, ${unit}`],
      ['number', `Range, ${unit}`],
      ...namingHeadings(stacks),
    ],
    rows,
  );
}
