// The selected function's callers, callees and hot lines, in the group that is zoomed into.
import {kindColor} from './colors.js';
import {byId, element, keyedButton, refill, remark, swatch} from './dom.js';
import {formatNumber, formatPercent} from './format.js';
import {isSelected} from './selection.js';
import {Tally} from './stacks.js';

/** @import {Child} from './dom.js' */
/** @import {Frame} from './sheet.js' */
/** @import {Stacks} from './stacks.js' */
/** @import {Choices} from './state.js' */

const DETAIL_ROWS = 8;

/**
 * As in `profctl top --callers`, a stack counts once for a neighbour, and a function that calls
 * itself is not its own.
 * @param {Stacks} stacks
 */
function findNeighbours({sheet, state, inZoomedGroup, weights}) {
  const selected = sheet.functions.map((frame) => isSelected(frame, state));
  /** @type {{callers: Tally<Frame>, callees: Tally<Frame>, frame?: Frame, self: number, total: number}} */
  const found = {callers: new Tally(), callees: new Tally(), self: 0, total: 0};
  for (const entry of inZoomedGroup) {
    // A reason's box is no function, and must not come between a caller and its callee.
    const path = sheet
      .pathTo(sheet.entryNode[entry])
      .map((node) => sheet.nodeFunction[node])
      .filter((fn) => selected[fn] || sheet.functions[fn].kind !== 'reason');
    const places = [...path.keys()].filter((i) => selected[path[i]]);
    if (places.length === 0) continue;
    found.frame = sheet.functions[path[places[0]]];
    found.total += weights[entry];
    if (selected[sheet.nodeFunction[sheet.entrySite[entry]]]) found.self += weights[entry];
    for (const [step, tally] of /** @type {const} */ ([
      [-1, found.callers],
      [1, found.callees],
    ])) {
      for (const fn of new Set(places.map((i) => path[i + step]))) {
        if (fn !== undefined && !selected[fn]) tally.add(sheet.functions[fn], weights[entry]);
      }
    }
  }
  return found;
}

/**
 * @template Key
 * @param {Tally<Key>} tally
 * @param {Stacks} stacks
 * @param {(key: Key) => Child} label
 * @param {string} none
 */
function listOf(tally, stacks, label, none) {
  const items = tally.heaviestFirst;
  if (items.length === 0) return [remark(none)];
  return [
    ...items.slice(0, DETAIL_ROWS).map(([key, weight]) => {
      const row = element(
        'div',
        {className: 'detail'},
        element('span', {}, formatNumber(stacks.rate(weight))),
        label(key),
      );
      row.style.setProperty('--share', formatPercent(weight, items[0][1]));
      return row;
    }),
    ...(items.length > DETAIL_ROWS ? [remark(`and ${items.length - DETAIL_ROWS} more`)] : []),
  ];
}

/**
 * Leaves the lines to `drawLines`.
 * @param {Stacks | null} stacks
 * @param {Choices} choices
 */
export function drawDetails(stacks, choices) {
  const panel = byId('details');
  if (!stacks || stacks.state.function === '') {
    return refill(panel, [
      remark(
        'Click a box, or a row of the table, to see that function’s callers, callees and hot lines.',
      ),
    ]);
  }
  const {sheet, state} = stacks;
  const title = element('h3', {title: state.function}, state.function);
  if (sheet.fromSummaries)
    return refill(panel, [title, remark('Summaries have no callers, callees or lines.')]);
  const {callers, callees, frame, self, total} = findNeighbours(stacks);
  if (!frame) return refill(panel, [title, remark('It is in none of the stacks that are shown.')]);
  /** @type {(id: string, heading: string, tally: Tally<Frame>) => HTMLElement} */
  const neighbours = (id, heading, tally) =>
    element(
      'div',
      {id},
      element('h4', {}, `${heading}, ${sheet.unit}`),
      ...listOf(
        tally,
        stacks,
        ({name, binary, hash}) =>
          keyedButton(
            id + hash,
            {onclick: () => choices.set({function: name, binary}), title: `${name} in ${binary}`},
            name,
          ),
        'None.',
      ),
    );
  refill(panel, [
    title,
    ...(frame.kind === 'reason'
      ? []
      : [element('p', {}, swatch(kindColor(frame.kind)), `${frame.kind}: ${frame.binary}`)]),
    element(
      'p',
      {},
      `Total ${formatNumber(stacks.rate(total))}, self ${formatNumber(stacks.rate(self))} ${sheet.unit}` +
        (state.zoom.length > 0 ? `, in ${stacks.zoomPath[1].group}` : ''),
    ),
    neighbours('callers', 'Callers', callers),
    neighbours('callees', 'Callees', callees),
    element('h4', {}, `Hot lines, ${sheet.unit}`),
    element('div', {id: 'lines'}, remark('Looking for source lines…')),
  ]);
}

/** @param {Stacks | string} stacks Of a sheet that has lines, or why there is none. */
export function drawLines(stacks) {
  const list = document.getElementById('lines');
  if (typeof stacks === 'string') return list?.replaceChildren(remark(stacks));
  const {sheet, state, weights} = stacks;
  const own = stacks.inZoomedGroup.filter((entry) =>
    isSelected(sheet.functionAt(sheet.entrySite[entry]), state),
  );
  /** @type {Tally<string>} */
  const lines = new Tally();
  for (const entry of own) {
    if (sheet.entryLine[entry] > 0)
      lines.add(`${sheet.texts[sheet.entryFile[entry]]}:${sheet.entryLine[entry]}`, weights[entry]);
  }
  const none =
    own.length === 0
      ? 'It has no time of its own.'
      : (sheet.warnings.find((text) => text.startsWith('source lines')) ??
        'No lines are known. Native code needs debug information: build it with -g, or install its debug package.');
  list?.replaceChildren(
    ...listOf(
      lines,
      stacks,
      (line) => element('code', {title: line}, line.slice(line.lastIndexOf('/') + 1)),
      none,
    ),
  );
}
