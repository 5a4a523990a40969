// A Sheet of proto/profd/v1/browse.proto, and sums over it.
import {clamp, counted, formatDuration, hashOf, parseTime, spanOf} from './format.js';

export const VITAL_SIGNS = [
  'CPU busy',
  'Steal',
  'I/O wait',
  'CPU pressure',
  'Memory pressure',
  'I/O pressure',
];

/**
 * A thread in one state. Its program is all processes of its name and script.
 * @typedef {object} Task
 * @property {number} pid
 * @property {number} tid
 * @property {string} thread
 * @property {string} process
 * @property {string} program
 * @property {string} user
 * @property {string} cgroup
 * @property {string} unit
 * @property {string} containerId
 * @property {string} containerName
 * @property {string} image
 * @property {string} pod As "NAMESPACE/NAME".
 * @property {string} reason
 * @property {number} holder
 * @property {boolean} idle
 */

/** @typedef {{name: string, binary: string, kind: string, hash: number}} Frame */

/**
 * @template {Float64Array | Uint32Array} Column
 * @param {new (length: number) => Column} Type
 */
function decode(Type, base64 = '') {
  const bytes = atob(base64);
  const values = new Type(bytes.length);
  let count = 0;
  for (let i = 0, value = 0, scale = 1; i < bytes.length; i++) {
    const byte = bytes.charCodeAt(i);
    value += (byte & 127) * scale;
    scale *= 128;
    if (byte >= 128) continue;
    values[count++] = value;
    value = 0;
    scale = 1;
  }
  return /** @type {Column} */ (values.subarray(0, count));
}

const decodeColumn = (base64 = '') => decode(Float64Array, base64);
const decodeIndexes = (base64 = '') => decode(Uint32Array, base64);

/**
 * sums[i] is the sum of the values before i.
 * @param {ArrayLike<number>} values
 */
export function runningSums(values) {
  const sums = new Float64Array(values.length + 1);
  for (let i = 0; i < values.length; i++) sums[i + 1] = sums[i] + values[i];
  return sums;
}

/** @type {(process: string, script: string) => string} */
export const programLabel = (process, script) => (script === '' ? process : `${process} ${script}`);

/** @type {(kind: number, binary: string) => string} */
function kindOf(kind, binary) {
  if (kind > 0) return kind === 1 ? 'kernel' : 'reason';
  if (binary === '[python]') return 'Python';
  if (binary === '[java]') return 'Java';
  if (binary === '[jit]') return 'JIT';
  return /\.so\b|^\[vdso/.test(binary) ? 'library' : 'program';
}

/**
 * @param {SheetJson} json
 * @returns {Frame[]}
 */
function readFunctions({texts = [], ...json}) {
  const [binaries, kinds] = [json.function_binaries, json.function_kinds].map(decodeIndexes);
  return Array.from(decodeIndexes(json.function_names), (text, i) => {
    const [name, binary] = [texts[text], texts[binaries[i]]];
    return {name, binary, kind: kindOf(kinds[i], binary), hash: hashOf(name + '\n' + binary)};
  });
}

/**
 * @param {SheetJson} json
 * @returns {Task[]}
 */
function readTasks({texts = [], ...json}) {
  const [tids, holders, idle] = [json.task_tids, json.task_holders, json.task_idle].map(
    decodeIndexes,
  );
  const [threads, processes, scripts, users, cgroups, containers, names, images, pods, reasons] = [
    json.task_threads,
    json.task_processes,
    json.task_scripts,
    json.task_users,
    json.task_cgroups,
    json.task_containers,
    json.task_container_names,
    json.task_images,
    json.task_pods,
    json.task_reasons,
  ].map((column) => Array.from(decodeIndexes(column), (text) => texts[text]));
  return Array.from(decodeIndexes(json.task_pids), (pid, i) => ({
    pid,
    tid: tids[i],
    thread: threads[i],
    process: processes[i],
    program: programLabel(processes[i], scripts[i]),
    user: users[i],
    cgroup: cgroups[i],
    unit:
      cgroups[i]
        .split('/')
        .findLast((part) => /\.(service|scope)$/.test(part))
        ?.replace(/^_/, '') ?? '',
    containerId: containers[i],
    containerName: names[i],
    image: images[i],
    pod: pods[i],
    reason: reasons[i],
    holder: holders[i],
    idle: idle[i] === 1,
  }));
}

export class Sheet {
  /**
   * @param {Measure} measure
   * @param {SheetJson} json
   */
  constructor(measure, json) {
    this.measure = measure;
    this.inThreads = measure !== 'cpu';
    this.host = json.host;
    this.labels = json.labels ?? {};
    this.warnings = json.warnings ?? [];
    this.keptWith = json.kept_with ?? '';
    this.event = json.event;
    this.events = json.events ?? [];
    this.clock = json.clock;
    this.unit = this.inThreads ? 'threads' : json.clock ? 'cores' : json.event + '/s';
    this.sampleWeight = json.sample_weight;
    this.resolution = Number(json.resolution ?? 1);
    this.fromSummaries = json.from_summaries ?? false;
    this.longestWithStacks = 1000 * Number.parseFloat(json.longest_with_stacks ?? '0');

    this.begin = parseTime(json.start);
    this.end = parseTime(json.end);
    this.step = 1000 * Number.parseFloat(json.step);
    this.recordedBefore = runningSums(decodeColumn(json.slice_recorded));
    this.slices = this.recordedBefore.length - 1;
    this.vitals = (json.slice_vitals ?? [])
      .map((column, i) => ({name: VITAL_SIGNS[i], values: decodeIndexes(column)}))
      .filter((sign) => sign.values.some((value) => value > 0));
    this.holes = json.coverage.holes.map((hole) => ({
      cause: hole.cause.replace('HOLE_CAUSE_', '').toLowerCase(),
      span: spanOf(hole),
      cpu: hole.cpu,
      count: Number(hole.count),
    }));
    this.holesOmitted = json.coverage.holes_omitted ?? 0;

    this.texts = json.texts ?? [];
    this.functions = readFunctions(json);
    this.tasks = readTasks(json);
    this.nodeFunction = decodeIndexes(json.node_functions);
    this.nodeCaller = decodeIndexes(json.node_caller_distances).map(
      (distance, node) => node - distance,
    );
    // Nodes are in depth-first order, so the subtree of a node is [node, nodeEnd[node]).
    this.nodeEnd = this.nodeCaller.map((_, node) => node + 1);
    for (let node = this.nodeEnd.length - 1; node > 0; node--) {
      const caller = this.nodeCaller[node];
      this.nodeEnd[caller] = Math.max(this.nodeEnd[caller], this.nodeEnd[node]);
    }

    this.entryNode = decodeIndexes(json.entry_nodes);
    this.entryTask = decodeIndexes(json.entry_tasks);
    this.entrySite = decodeIndexes(json.entry_site_distances).map(
      (distance, entry) => this.entryNode[entry] - distance,
    );
    this.entryFile = decodeIndexes(json.entry_files);
    this.entryLine = decodeIndexes(json.entry_lines);
    this.cellSlice = new Uint32Array(runningSums(decodeIndexes(json.cell_slice_steps)).subarray(1));
    this.cellExtent = decodeIndexes(json.cell_extents);
    this.cellEntry = decodeIndexes(json.cell_entries);
    this.cellWeight = decodeColumn(json.cell_weights).map(
      (weight) => weight * Number(json.weight_unit),
    );
    this.cellSamples = decodeColumn(json.cell_samples);
  }

  /**
   * Without a cause, it says nothing of that time. With one, the time is a hole.
   * @param {Measure} measure
   * @param {Span} span
   */
  static blank(measure, span, cause = '') {
    const [start, end] = span.map((time) => new Date(time).toISOString());
    const holes = cause ? [{cause, start, end, count: '0'}] : [];
    return new Sheet(measure, {
      coverage: {holes},
      event: '',
      clock: true,
      sample_weight: 1e6,
      start,
      end,
      step: '1s',
    });
  }

  /** @param {number} slice */
  timeOf(slice) {
    return Math.min(this.begin + slice * this.step, this.end);
  }

  /**
   * The nearest slices: at least one, unless the span lies outside.
   * @param {Span} span
   * @returns {Span}
   */
  slicesOf([begin, end]) {
    if (end <= this.begin || begin >= this.end || this.slices === 0) return [0, 0];
    const from = clamp(Math.round((begin - this.begin) / this.step), 0, this.slices - 1);
    const to = end > this.end - 0.5 ? this.slices : Math.round((end - this.begin) / this.step);
    return [from, clamp(to, from + 1, this.slices)];
  }

  /**
   * Each entry's part of a column of the cells.
   * @param {Span} slices
   */
  sumEntries([from, to], column = this.cellWeight) {
    const {cellSlice, cellExtent, cellEntry} = this;
    const sums = new Float64Array(this.entryNode.length);
    for (let cell = 0; cell < cellSlice.length && cellSlice[cell] < to; cell++) {
      const inside =
        Math.min(cellSlice[cell] + cellExtent[cell], to) - Math.max(cellSlice[cell], from);
      if (inside > 0) sums[cellEntry[cell]] += (column[cell] * inside) / cellExtent[cell];
    }
    return sums;
  }

  /**
   * For each series, running sums of weight over the slices.
   * @param {ArrayLike<number>} seriesOfEntry -1 leaves an entry out.
   * @param {number} count
   */
  sumSlices(seriesOfEntry, count) {
    const {cellSlice, cellExtent, cellEntry, cellWeight} = this;
    const steps = Array.from({length: count}, () => new Float64Array(this.slices + 1));
    for (let cell = 0; cell < cellSlice.length; cell++) {
      const series = seriesOfEntry[cellEntry[cell]];
      if (series < 0) continue;
      // Whole numbers, so that a level comes back to exactly zero.
      const level = Math.round(cellWeight[cell] / cellExtent[cell]);
      steps[series][cellSlice[cell]] += level;
      steps[series][cellSlice[cell] + cellExtent[cell]] -= level;
    }
    return steps.map((changes) => runningSums(runningSums(changes).subarray(1, -1)));
  }

  /** @param {number} node */
  functionAt(node) {
    return this.functions[this.nodeFunction[node]];
  }

  /** @param {number} entry */
  taskOf(entry) {
    return this.tasks[this.entryTask[entry]];
  }

  /**
   * The node that these functions lead to from the root, or -1.
   * @param {number[]} hashes
   */
  nodeOf(hashes) {
    let node = 0;
    for (const hash of hashes) {
      const end = this.nodeEnd[node] ?? 0;
      for (node++; node < end && this.functionAt(node).hash !== hash;) node = this.nodeEnd[node];
      if (node >= end) return -1;
    }
    return node;
  }

  /**
   * The node and its callers, outermost first.
   * @param {number} node
   */
  pathTo(node) {
    const path = [];
    for (; node > 0; node = this.nodeCaller[node]) path.push(node);
    return path.reverse();
  }

  /** @param {Span} slices */
  recordedSeconds([from, to]) {
    return (this.recordedBefore[to] - this.recordedBefore[from]) / 1e6;
  }

  /**
   * In `unit`.
   * @param {number} weight
   * @param {Span} slices
   */
  rate(weight, slices) {
    const seconds = this.recordedSeconds(slices);
    return seconds > 0 ? weight / (this.clock ? 1e9 : 1) / seconds : 0;
  }

  /**
   * The mean in percent, or null if the host reported nothing.
   * @param {{values: Uint32Array}} sign
   * @param {Span} slices
   */
  vitalSign({values}, [from, to]) {
    const known = values.subarray(from, to).filter((value) => value > 0);
    return known.length > 0
      ? known.reduce((sum, value) => sum + value - 1, 0) / known.length
      : null;
  }

  /** @param {number} weight */
  describeWeight(weight) {
    if (this.inThreads) return `${formatDuration(weight / 1e6)} of thread time`;
    return this.fromSummaries
      ? `${formatDuration(weight / 1e6)} of CPU time`
      : counted(weight / this.sampleWeight, 'sample');
  }
}
