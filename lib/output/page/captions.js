// What the page says about the host and the range, and why a view is empty.
import {byId, element, keyedButton, refill} from './dom.js';
import {
  asSentence,
  counted,
  describeHole,
  formatCount,
  formatDate,
  formatDuration,
  formatNumber,
  formatPercent,
  formatSigned,
  formatSpan,
  formatZone,
  lengthOf,
} from './format.js';
import {describeFilter, findMatches} from './selection.js';

/** @import {Comparison} from './diff.js' */
/** @import {Child} from './dom.js' */
/** @import {Sheet} from './sheet.js' */
/** @import {Source} from './sources.js' */
/** @import {Stacks} from './stacks.js' */
/** @import {Choices} from './state.js' */

const MOST_HOLES_LISTED = 100;

/**
 * @param {Sheet} sheet
 * @param {Source} source
 * @param {Choices} choices
 */
export function drawHeading({host, labels, keptWith}, source, {visible}) {
  byId('when').textContent =
    `${formatSpan(visible)} ${formatZone(visible[0])}, ${formatDuration(lengthOf(visible))}`;
  if (!host) return;
  document.title = `${host.hostname} ${formatDate(visible[0])} · profd`;
  byId('host').textContent = host.hostname;
  byId('facts').textContent = [
    counted(host.cpus_online, 'CPU'),
    'Linux ' + host.kernel_release,
    ...source.facts,
    ...(keptWith ? ['kept with ' + keptWith] : []),
    ...Object.entries(labels)
      .map((label) => label.join('='))
      .sort(),
  ].join(' · ');
}

/** @param {Stacks} stacks */
function holesOf({sheet, span: [begin, end]}) {
  // A span is in whole milliseconds, and so may reach a little beyond what is held.
  return sheet.holes.filter(
    ({cause, span}) =>
      span[0] < end &&
      span[1] >= begin &&
      (cause !== 'not_recording' || Math.min(span[1], end) - Math.max(span[0], begin) > 1),
  );
}

/**
 * The threads that pass the filter and were idle at some time.
 * @param {Stacks} stacks
 */
function countIdle({sheet, weights, passing}) {
  const tids = new Set();
  weights.forEach(
    (weight, entry) =>
      weight > 0 &&
      sheet.taskOf(entry).idle &&
      passing[sheet.entryTask[entry]] &&
      tids.add(sheet.taskOf(entry).tid),
  );
  return tids.size;
}

/**
 * @param {Stacks} stacks
 * @param {Source} source
 */
function whyEmpty(stacks, source) {
  const {sheet, state} = stacks;
  if (stacks.recordedSeconds === 0) {
    const causes = new Set(holesOf(stacks).map(describeHole));
    return `Nothing was recorded in this range${causes.size > 0 ? `: ${[...causes].slice(0, 3).join(', ')}` : ''}.`;
  }
  if (stacks.order.length > 0)
    return 'The box that is zoomed into has nothing in this range. Click a box above it.';
  if (countIdle(stacks) > 0) return 'Every thread here was idle. Tick “Idle threads” to see them.';
  if (stacks.weights.some((weight) => weight > 0))
    return `Nothing in this range passes the filter: ${describeFilter(state)}.`;
  const madeWith = source.filter || sheet.keptWith;
  if (madeWith)
    return `Nothing in this range passed the filter that this was kept with: ${madeWith}.`;
  if (sheet.fromSummaries) return 'No program did enough in this range to be in the summaries.';
  if (sheet.measure === 'waits') return 'No thread waited in this range.';
  return sheet.measure === 'cpu' && sheet.clock
    ? 'No sample fell in this range: the CPUs were idle, or the range is very short.'
    : 'No sample fell in this range.';
}

/**
 * @param {string} name
 * @param {Stacks} stacks
 */
function holesNotice(name, stacks) {
  const holes = holesOf(stacks);
  if (holes.length === 0) return [];
  const causes = [...new Set(holes.map(({cause}) => cause.replaceAll('_', ' ')))].join(', ');
  const count =
    holes.length === 1
      ? 'a hole'
      : `${holes.length}${stacks.sheet.holesOmitted > 0 ? ' or more' : ''} holes`;
  const open =
    /** @type {HTMLDetailsElement | null} */ (document.getElementById(name + '-holes'))?.open ??
    false;
  return [
    element(
      'details',
      {className: 'notice', id: name + '-holes', open},
      element('summary', {}, `The ${name} has ${count}: ${causes}`),
      ...holes
        .slice(0, MOST_HOLES_LISTED)
        .map((hole) => element('div', {}, `${formatSpan(hole.span)}: ${describeHole(hole)}`)),
    ),
  ];
}

/**
 * @param {Sheet} sheet
 * @param {Choices} choices
 */
function summariesNotice(sheet, choices) {
  const {pid, tid, event} = choices.state;
  const text = [
    `More than ${formatDuration(sheet.longestWithStacks)} is drawn from summaries. They have each program’s main functions, and lack programs under 0.05 cores${sheet.inThreads ? ' and waits that may be idle' : ''}.`,
    pid > 0 || tid > 0 ? 'They know no pids or threads, so that filter does not apply.' : '',
    !sheet.inThreads && (event || sheet.events[0]) !== sheet.event ? 'They are of CPU time.' : '',
    'Select less, or ',
  ].join(' ');
  return element(
    'p',
    {className: 'notice'},
    text,
    keyedButton(
      'stacks',
      {onclick: () => choices.set({stacks: true}), title: 'This may take minutes'},
      'Read all stacks',
    ),
  );
}

/**
 * @param {Stacks} stacks
 * @param {Stacks | null} baseline
 * @param {Source} source
 * @param {Choices} choices
 */
export function drawNotices(stacks, baseline, source, choices) {
  const sheets = [stacks.sheet, ...(baseline ? [baseline.sheet] : [])];
  const summarized = sheets.find(({fromSummaries}) => fromSummaries);
  refill(byId('notices'), [
    ...(summarized ? [summariesNotice(summarized, choices)] : []),
    ...[...new Set(sheets.flatMap(({warnings}) => warnings))].map((text) =>
      element('p', {className: 'notice'}, asSentence(text)),
    ),
    ...holesNotice('range', stacks),
    ...(baseline ? holesNotice('baseline', baseline) : []),
  ]);
  byId('empty').textContent = stacks.zoomed.length === 0 ? whyEmpty(stacks, source) : '';
  const idle = countIdle(stacks);
  byId('idle-count').textContent = idle > 0 ? `(${formatCount(idle)})` : '';
}

/**
 * @param {Stacks} stacks
 * @param {Comparison | null} comparison
 * @param {string} incomparable Why the baseline gave no comparison.
 */
export function drawSelection(stacks, comparison, incomparable) {
  const {sheet, state} = stacks;
  const weight = stacks.weightOf(stacks.root);
  /** @type {Child[]} */
  const parts = [formatSpan(stacks.span), ' · '];
  if (stacks.recordedSeconds === 0) parts.push('nothing was recorded');
  else
    parts.push(
      element('b', {}, `${formatNumber(stacks.rate(weight))} ${sheet.unit}`),
      ' · ',
      element('span', {id: 'selected-samples'}, sheet.describeWeight(weight)),
    );
  if (comparison) {
    const [baseline] = comparison.sides;
    const delta = stacks.rate(weight) - baseline.rate(baseline.weightOf(baseline.root));
    parts.push(
      ' · ',
      element('b', {}, `${formatSigned(delta)} ${sheet.unit}`),
      ' against the baseline: ',
      element('span', {className: 'grew'}, 'grew'),
      ', ',
      element('span', {className: 'shrank'}, 'shrank'),
    );
  }
  if (incomparable) parts.push(' · ', element('span', {className: 'grew'}, incomparable));
  byId('selection').replaceChildren(...parts);

  const matches = findMatches(sheet, state);
  const matched = matches
    ? stacks.sumOf(stacks.order.filter((entry) => matches.byEntry[entry]))
    : 0;
  byId('matches').textContent = !matches
    ? ''
    : (matches.search?.fault ??
      formatPercent(matched, weight) + (matches.search ? ' match' : ' in the selected function'));
}
