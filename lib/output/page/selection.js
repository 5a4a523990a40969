// Which tasks the filter lets pass, how they are grouped, and what the search matches.
import {hashOf} from './format.js';

/** @import {Frame, Sheet, Task} from './sheet.js' */
/** @import {State} from './state.js' */

const SHORT_CONTAINER_ID = 12;
const SHORTEST_ID_PREFIX = 4;

/**
 * Its name, or else its short ID. Empty if the task is in no container.
 * @type {(task: Task) => string}
 */
export const containerOf = ({containerName, containerId}) =>
  containerName || containerId.slice(0, SHORT_CONTAINER_ID);

/**
 * A group's label, and the filter that selects the group.
 * @type {Record<string, (task: Task) => [string, Partial<State> | null]>}
 */
export const GROUPINGS = {
  program: ({program}) => [program, {program}],
  pid: ({program, pid}) =>
    pid > 0 ? [`${program} (${pid})`, {program, pid}] : [program, {program}],
  thread: ({program, thread, tid}) =>
    tid > 0 ? [`${thread} (${tid})`, {tid}] : [program, {program}],
  unit: ({unit}) => (unit ? [unit, {unit}] : ['[no unit]', null]),
  container: (task) => {
    const [container, pod] = [containerOf(task), task.pod];
    if (container === '') return ['[no container]', null];
    return pod ? [`${container} (${pod})`, {container, pod}] : [container, {container}];
  },
  pod: ({pod}) => (pod ? [pod, {pod}] : ['[no pod]', null]),
  image: ({image}) => [image || '[no image]', null],
};

/** @type {(state: State) => string} */
export const groupingOf = ({group}) => (Object.hasOwn(GROUPINGS, group) ? group : 'program');
/** @type {(task: Task, state: State) => string} */
export const groupOf = (task, state) => GROUPINGS[groupingOf(state)](task)[0];
/** @type {(task: Task, state: State) => boolean} */
export const inZoomedGroup = (task, state) =>
  state.zoom.length === 0 || hashOf(groupOf(task, state)) === state.zoom[0];

/**
 * As profctl's --unit.
 * @type {(cgroup: string, unit: string) => boolean}
 */
const inUnit = (cgroup, unit) =>
  cgroup
    .split('/')
    .some((part) =>
      [unit + '.service', unit.includes('.') && unit].includes(part.replace(/^_/, '')),
    );

/**
 * A star stands for any text, and a name such as "OWNER/NAME" also answers to its last part.
 * @type {(pattern: string, name: string) => boolean}
 */
function matchesQualified(pattern, name) {
  const text = pattern.includes('/') ? name : name.slice(name.lastIndexOf('/') + 1);
  const [first, ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return pattern === text;
  if (name === '' || !text.startsWith(first)) return false;
  let place = first.length;
  for (const part of rest) {
    place = text.indexOf(part, place);
    if (place < 0) return false;
    place += part.length;
  }
  return text.slice(place).endsWith(last);
}

/**
 * As profctl's --container.
 * @type {(task: Task, wanted: string) => boolean}
 */
const inContainer = ({containerName, containerId, cgroup}, wanted) =>
  matchesQualified(wanted, containerName) ||
  ((containerName === '' || wanted.length >= SHORTEST_ID_PREFIX) &&
    // The path also has those of the containers inside it.
    [containerId, ...(cgroup.match(/[0-9a-f]{32,}/g) ?? [])].some((id) => id.startsWith(wanted)));

/**
 * Summaries know no IDs, so the filter's are ignored there.
 * @type {(task: Task, state: State, sheet: Sheet) => boolean}
 */
export const passes = (task, {unit, pod, container, program, pid, tid}, sheet) =>
  (unit === '' || inUnit(task.cgroup, unit)) &&
  (pod === '' || matchesQualified(pod, task.pod)) &&
  (container === '' || inContainer(task, container)) &&
  (program === '' || task.program === program) &&
  (sheet.fromSummaries || ((pid === 0 || task.pid === pid) && (tid === 0 || task.tid === tid)));

/** @param {State} state */
export function describeFilter({unit, pod, container, program, pid, tid}) {
  return Object.entries({unit, pod, container, process: program, pid, thread: tid})
    .filter(([, value]) => value)
    .map(([name, value]) => `${name} ${value}`)
    .join(', ');
}

/** @type {(frame: Frame, state: State) => boolean} */
export const isSelected = (frame, state) =>
  frame.name === state.function && (state.binary === '' || frame.binary === state.binary);

/**
 * Text stands for itself, unless it is between slashes.
 * @param {string} search
 * @returns {{test: (name: string) => boolean, fault?: string} | null}
 */
export function parseSearch(search) {
  const text = search.trim();
  if (text === '') return null;
  if (!/^\/.+\/$/.test(text))
    return {test: (name) => name.toLowerCase().includes(text.toLowerCase())};
  try {
    const pattern = new RegExp(text.slice(1, -1), 'i');
    return {test: (name) => pattern.test(name)};
  } catch {
    return {test: () => false, fault: 'not a regular expression'};
  }
}

/**
 * What the search matches, or else the selected function. Null if there is neither.
 * @param {Sheet} sheet
 * @param {State} state
 */
export function findMatches(sheet, state) {
  const search = parseSearch(state.search);
  if (!search && state.function === '') return null;
  const byFunction = sheet.functions.map((frame) =>
    search ? search.test(frame.name) || search.test(frame.binary) : isSelected(frame, state),
  );
  const byTask = sheet.tasks.map((task) =>
    [task.program, task.thread, groupOf(task, state)].some((name) => search?.test(name)),
  );
  const byNode = new Uint8Array(sheet.nodeCaller.length);
  for (let node = 1; node < byNode.length; node++) {
    byNode[node] = byNode[sheet.nodeCaller[node]] | Number(byFunction[sheet.nodeFunction[node]]);
  }
  const byEntry = sheet.entryNode.map(
    (node, entry) => byNode[node] | Number(byTask[sheet.entryTask[entry]]),
  );
  return {search, byFunction, byTask, byEntry};
}
