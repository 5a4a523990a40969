// The stacks of one span of time that pass the filter, as a tree. Its top level is the groups.
import {hashOf} from './format.js';
import {groupOf, inZoomedGroup, passes} from './selection.js';
import {runningSums} from './sheet.js';

/** @import {Sheet} from './sheet.js' */
/** @import {State} from './state.js' */

/**
 * A part of the tree, which is [low, high) of the entries in their order. Node 0 stands for the
 * group itself, and no group for everything.
 * @typedef {{group: string | null, node: number, low: number, high: number}} Box
 */

export class Stacks {
  /**
   * @param {Sheet} sheet
   * @param {Span} span
   * @param {State} state
   */
  constructor(sheet, span, state) {
    // Summaries have no callers, so they share only the groups with real stacks.
    if (sheet.fromSummaries) state = {...state, zoom: state.zoom.slice(0, 1)};
    this.sheet = sheet;
    this.span = span;
    this.state = state;
    this.slices = sheet.slicesOf(span);
    this.recordedSeconds = sheet.recordedSeconds(this.slices);
    /** By entry, whether or not it passes. */
    this.weights = sheet.sumEntries(this.slices);
    this.passing = sheet.tasks.map((task) => passes(task, state, sheet));

    /** @type {Map<string, number[]>} */
    const members = new Map();
    const listOfTask = sheet.tasks.map((task, i) => {
      if (!this.passing[i] || (task.idle && !state.idle)) return null;
      const group = groupOf(task, state);
      if (!members.has(group)) members.set(group, []);
      return members.get(group);
    });
    this.weights.forEach(
      (weight, entry) => weight > 0 && listOfTask[sheet.entryTask[entry]]?.push(entry),
    );
    const filled = [...members]
      .filter(([, entries]) => entries.length > 0)
      .sort((a, b) => (a[0] < b[0] ? -1 : 1));
    this.order = filled.flatMap(([, entries]) => entries);
    this.before = runningSums(this.order.map((entry) => this.weights[entry]));
    const starts = runningSums(filled.map(([, entries]) => entries.length));
    /** @type {Box[]} */
    this.groups = filled.map(([group], i) => ({
      group,
      node: 0,
      low: starts[i],
      high: starts[i + 1],
    }));
    /** @type {Box} */
    this.root = {group: null, node: 0, low: 0, high: this.order.length};
    this.zoomNode = sheet.nodeOf(state.zoom.slice(1));
    this.zoomPath = this.#findZoomPath();
    /** The entries in the box that is zoomed into. */
    this.zoomed =
      this.zoomPath.length === state.zoom.length + 1
        ? this.entriesOf(this.zoomPath[state.zoom.length])
        : [];
  }

  /** The boxes from the root to the one zoomed into, as far as there is anything in them. */
  #findZoomPath() {
    const path = [this.root];
    for (const hash of this.state.zoom) {
      const next = this.calleesOf(path[path.length - 1]).find((box) => this.hashOf(box) === hash);
      if (!next) break;
      path.push(next);
    }
    return path;
  }

  /** Those of the group that is zoomed into, or of all. */
  get inZoomedGroup() {
    const box = this.zoomPath[Math.min(this.state.zoom.length, 1)];
    return box ? this.entriesOf(box) : [];
  }

  /** Those of `zoomed`, and the idle ones too. */
  get zoomedWithIdle() {
    const {sheet, zoomNode} = this;
    const tasks = sheet.tasks.map((task, i) => this.passing[i] && inZoomedGroup(task, this.state));
    return [...this.weights.keys()].filter((entry) => {
      const node = sheet.entryNode[entry];
      return (
        this.weights[entry] > 0 &&
        tasks[sheet.entryTask[entry]] &&
        node >= zoomNode &&
        node < sheet.nodeEnd[zoomNode]
      );
    });
  }

  /** @param {Box} box */
  entriesOf({low, high}) {
    return this.order.slice(low, high);
  }

  /** @param {Box} box */
  weightOf({low, high}) {
    return this.before[high] - this.before[low];
  }

  /** @param {number[]} entries */
  sumOf(entries) {
    return entries.reduce((sum, entry) => sum + this.weights[entry], 0);
  }

  /** @param {number} weight */
  rate(weight) {
    return this.sheet.rate(weight, this.slices);
  }

  /** @param {Box} box */
  hashOf({group, node}) {
    return node > 0 ? this.sheet.functionAt(node).hash : hashOf(group ?? '');
  }

  /**
   * The state's `zoom` that leads to the box.
   * @param {{group: string | null, node: number}} box
   */
  zoomOf({group, node}) {
    if (group === null) return [];
    if (this.sheet.fromSummaries) return [hashOf(group)];
    return [
      hashOf(group),
      ...this.sheet.pathTo(node).map((step) => this.sheet.functionAt(step).hash),
    ];
  }

  /**
   * @param {Box} box
   * @returns {Box[]}
   */
  calleesOf(box) {
    if (box.group === null) return this.groups;
    const {entryNode, nodeEnd} = this.sheet;
    const callees = [];
    let node = box.node + 1;
    for (let low = this.#firstFrom(node, box.low, box.high); low < box.high;) {
      while (nodeEnd[node] <= entryNode[this.order[low]]) node = nodeEnd[node];
      const high = this.#firstFrom(nodeEnd[node], low, box.high);
      callees.push({group: box.group, node, low, high});
      low = high;
    }
    return callees;
  }

  /**
   * The first place in [low, high), which lie in one group, whose node is at least `node`.
   * @param {number} node
   * @param {number} low
   * @param {number} high
   */
  #firstFrom(node, low, high) {
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.sheet.entryNode[this.order[middle]] < node) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/**
 * Adds up weights by a key.
 * @template Key
 * @extends {Map<Key, number>}
 */
export class Tally extends Map {
  /**
   * @param {Key} key
   * @param {number} weight
   */
  add(key, weight) {
    this.set(key, (this.get(key) ?? 0) + weight);
  }

  get heaviestFirst() {
    return [...this].sort((a, b) => b[1] - a[1]);
  }
}
