// The layers of the timeline: reasons, or the busiest groups and the rest.
import {
  GROUP_COLORS,
  OTHERS_COLOR,
  REASON_COLORS,
  assignGroupColors,
  groupColor,
} from './colors.js';
import {GROUPINGS, findMatches, groupOf, groupingOf, passes} from './selection.js';
import {Tally} from './stacks.js';

/** @import {Sheet} from './sheet.js' */
/** @import {State} from './state.js' */

/** @typedef {{name: string, color: string, filter: Partial<State> | null, before: Float64Array}} Layer */

/**
 * @param {Sheet} sheet
 * @param {Span} visible
 * @param {State} state
 * @returns {{layers: Layer[], matched: Float64Array | null}} With running sums by slice.
 */
export function makeSeries(sheet, visible, state) {
  const shown = sheet.tasks.map((task) => passes(task, state, sheet) && (state.idle || !task.idle));
  const byReason = sheet.inThreads && state.group === '';
  const groups = sheet.tasks.map((task) => groupOf(task, state));
  /** @type {Tally<string>} */
  const weights = new Tally();
  const reasons = new Set();
  sheet.sumEntries(sheet.slicesOf(visible)).forEach((weight, entry) => {
    if (weight === 0 || !shown[sheet.entryTask[entry]]) return;
    weights.add(groups[sheet.entryTask[entry]], weight);
    reasons.add(sheet.taskOf(entry).reason);
  });
  const busiest = weights.heaviestFirst.slice(0, GROUP_COLORS.length).map(([group]) => group);
  assignGroupColors(busiest);

  const names = byReason
    ? Object.keys(REASON_COLORS).filter((reason) => reasons.has(reason))
    : busiest;
  /** @type {Omit<Layer, 'before'>[]} */
  const layers = names.map((name) =>
    byReason
      ? {name, color: REASON_COLORS[name], filter: null}
      : {
          name,
          color: groupColor(name),
          filter: GROUPINGS[groupingOf(state)](sheet.tasks[groups.indexOf(name)])[1],
        },
  );
  const rest = byReason ? 0 : weights.size - busiest.length;
  if (rest > 0)
    layers.push({
      name: rest === 1 ? '1 other' : `${rest} others`,
      color: OTHERS_COLOR,
      filter: null,
    });
  const layerOfTask = sheet.tasks.map((task, i) => {
    const layer = names.indexOf(byReason ? task.reason : groups[i]);
    return !shown[i] ? -1 : layer < 0 && rest > 0 ? names.length : layer;
  });
  const sums = sheet.sumSlices(
    new Int8Array(sheet.entryTask.length).map((_, entry) => layerOfTask[sheet.entryTask[entry]]),
    layers.length,
  );

  const matches = findMatches(sheet, state);
  const matching =
    matches &&
    new Int8Array(matches.byEntry).map((match, entry) =>
      match && shown[sheet.entryTask[entry]] ? 0 : -1,
    );
  return {
    layers: layers.map((layer, i) => ({...layer, before: sums[i]})),
    matched: matching && sheet.sumSlices(matching, 1)[0],
  };
}
