// The data that html.cc wrote, and sums over it. A range is [first slice, end slice).

const VITAL_SIGNS =
    ['CPU busy', 'Steal', 'I/O wait', 'CPU pressure', 'Memory pressure', 'I/O pressure'];

const REASON_COLORS = {
  running: '#2fb394',
  cpu: '#f2994a',
  throttled: '#c2691d',
  lock: '#e5534b',
  condition: '#ec8fc0',
  disk: '#4c7ef3',
  memory: '#a777e3',
  network: '#3fb7dd',
  pipe: '#8fb94a',
  child: '#b08968',
  sleep: '#d4b62c',
  poll: '#7c8fc9',
  stopped: '#a23b72',
  other: '#8a93a3',
};

// Each line has some members. A name that comes again continues its list.
function readData(text) {
  const data = {};
  for (const line of text.trim().split('\n')) {
    for (const [name, value] of Object.entries(JSON.parse(line))) {
      if (name in data)
        data[name].push(...value);
      else
        data[name] = value;
    }
  }
  return data;
}

function decodeColumn(base64, Type = Uint32Array) {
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
  return values.slice(0, count);
}

// sums[i] is the sum of the values before i.
function runningSums(values, Type = Float64Array) {
  const sums = new Type(values.length + 1);
  for (let i = 0; i < values.length; i++) sums[i + 1] = sums[i] + values[i];
  return sums;
}

// One measure of the window: 'cpu', 'waits' or 'wall'. In the last two a sample is a millisecond of
// a thread's time, and every stack has one frame that names its reason.
class Recording {
  constructor(measure, data) {
    this.measure = measure;
    this.inThreads = measure !== 'cpu';
    for (const name
             of ['profd', 'host', 'facts', 'labels', 'warnings', 'event', 'idleThreads',
                 'samplesPerObservation', 'begin', 'length', 'step', 'holes', 'binaries',
                 'functions', 'tasks']) {
      this[name] = data[name];
    }
    for (const name of ['functionBinary', 'nodeFunction', 'entryTask', 'entryNode', 'cellEntry']) {
      this[name] = decodeColumn(data[name]);
    }
    this.cellSamples = decodeColumn(data.cellSamples, Float64Array);
    this.firstCell = runningSums(decodeColumn(data.sliceCells), Uint32Array);
    this.recordedBefore = runningSums(decodeColumn(data.recordedMicros, Float64Array));
    this.slices = this.firstCell.length - 1;
    this.vitals = VITAL_SIGNS.map((name, i) => ({name, values: decodeColumn(data['vital' + i])}))
                      .filter((sign) => sign.values.some((value) => value > 0));
    this.unit = this.inThreads ? 'threads' : this.event.clock ? 'cores' : this.event.name + '/s';
    this.indexNodes(decodeColumn(data.nodeParentDistance));
    this.indexReasons(data.reasonBinary);
    this.indexPrograms();
  }

  // A node's reason is that of the reason's frame at or above it. That frame's caller is the site.
  indexReasons(reasonBinary) {
    this.isReason = (fn) => this.functionBinary[fn] === reasonBinary;
    this.reasonNodes = [];
    this.nodeReason = [];
    if (!this.inThreads) return;
    this.nodeReason = new Array(this.nodeParent.length);
    for (let node = 1; node < this.nodeParent.length; node++) {
      const fn = this.nodeFunction[node];
      if (!this.isReason(fn)) continue;
      this.reasonNodes.push(node);
      this.nodeReason.fill(this.functions[fn].slice(1, -1), node, this.nodeEnd[node]);
    }
  }

  // Nodes are in depth-first order, so the subtree of a node is [node, nodeEnd[node]).
  indexNodes(parentDistances) {
    const count = parentDistances.length;
    const parents = this.nodeParent = parentDistances.map((distance, node) => node - distance);
    const ends = this.nodeEnd = parents.map((_, node) => node + 1);
    for (let node = count - 1; node > 0; node--) {
      ends[parents[node]] = Math.max(ends[parents[node]], ends[node]);
    }
    // In a recursion only the outermost call counts toward a function's total.
    this.nodeIsOutermost = new Uint8Array(count);
    const coveredUntil = new Uint32Array(this.functions.length);
    for (let node = 1; node < count; node++) {
      if (node < coveredUntil[this.nodeFunction[node]]) continue;
      coveredUntil[this.nodeFunction[node]] = ends[node];
      this.nodeIsOutermost[node] = 1;
    }
  }

  // A program is all processes of one name and script, and a range of entries.
  indexPrograms() {
    const before = this.sumEntries([0, this.slices], this.tasks.map(() => true));
    this.programs = [];
    for (let entry = 0; entry < this.entryTask.length; entry++) {
      const task = this.tasks[this.entryTask[entry]];
      if (this.programs.at(-1)?.name !== task.name) {
        this.programs.push(
            {name: task.name, low: entry, samples: 0, pids: new Map(), users: new Map()});
      }
      const program = task.program = this.programs.at(-1);
      const samples = before[entry + 1] - before[entry];
      program.high = entry + 1;
      program.samples += samples;
      program.pids.set(task.pid, (program.pids.get(task.pid) ?? 0) + samples);
      if (task.user) program.users.set(task.pid, task.user);
    }
    this.busiest = [...this.programs].sort((a, b) => b.samples - a.samples);
    this.samples = before.at(-1);
  }

  // Running sums of the entries' samples in the range, for the tasks that are shown.
  sumEntries([from, to], taskIsShown) {
    const {cellEntry, cellSamples, entryTask} = this;
    const samples = new Float64Array(entryTask.length);
    for (let cell = this.firstCell[from], end = this.firstCell[to]; cell < end; cell++) {
      const entry = cellEntry[cell];
      if (taskIsShown[entryTask[entry]]) samples[entry] += cellSamples[cell];
    }
    return runningSums(samples);
  }

  // For each series, running sums over the slices. An entry's series is -1 to leave it out.
  sumSlices(seriesOfEntry, seriesCount) {
    const {cellEntry, cellSamples, firstCell} = this;
    const samples = Array.from({length: seriesCount}, () => new Float64Array(this.slices));
    for (let slice = 0; slice < this.slices; slice++) {
      for (let cell = firstCell[slice]; cell < firstCell[slice + 1]; cell++) {
        const series = seriesOfEntry[cellEntry[cell]];
        if (series >= 0) samples[series][slice] += cellSamples[cell];
      }
    }
    return samples.map((values) => runningSums(values));
  }

  // Each function's samples, from the result of sumEntries. A wait's self time goes to its site,
  // and `reasons` has each site's samples by reason.
  sumFunctions(before) {
    const {entryNode, nodeFunction, nodeParent, nodeIsOutermost} = this;
    const self = new Float64Array(this.functions.length);
    const total = new Float64Array(this.functions.length);
    const below = new Float64Array(nodeParent.length);
    for (let entry = 0; entry < entryNode.length; entry++) {
      const samples = before[entry + 1] - before[entry];
      below[entryNode[entry]] += samples;
      if (!this.inThreads) self[nodeFunction[entryNode[entry]]] += samples;
    }
    for (let node = below.length - 1; node > 0; node--) {
      below[nodeParent[node]] += below[node];
      if (nodeIsOutermost[node]) total[nodeFunction[node]] += below[node];
    }
    const reasons = new Map();
    for (const node of this.reasonNodes.filter((node) => below[node] > 0)) {
      const [site, reason] = [nodeFunction[nodeParent[node]], this.nodeReason[node]];
      self[site] += below[node];
      if (!reasons.has(site)) reasons.set(site, {});
      reasons.get(site)[reason] = (reasons.get(site)[reason] ?? 0) + below[node];
    }
    return {self, total, reasons};
  }

  // The first entry of [low, high), which lie in one program, whose node is at least `node`.
  findEntry(low, high, node) {
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.entryNode[middle] < node)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  binaryOf(fn) {
    return this.binaries[this.functionBinary[fn]];
  }

  // Milliseconds from the beginning.
  timeOf(slice) {
    return Math.min(slice * this.step, this.length);
  }

  recordedSeconds([from, to]) {
    return (this.recordedBefore[to] - this.recordedBefore[from]) / 1e6;
  }

  // In `unit`.
  rate(samples, range) {
    const seconds = this.recordedSeconds(range);
    const weight = samples * this.event.sampleWeight / (this.event.clock ? 1e9 : 1);
    return seconds > 0 ? weight / seconds : 0;
  }

  // The mean in percent, or null if the host reported nothing.
  vitalSign(sign, [from, to]) {
    let sum = 0;
    let count = 0;
    for (let slice = from; slice < to; slice++) {
      if (sign.values[slice] === 0) continue;
      sum += sign.values[slice] - 1;
      count++;
    }
    return count > 0 ? sum / count : null;
  }

  describeSamples(samples) {
    return this.inThreads ? `${formatDuration(samples)} of thread time` :
                            `${formatCount(samples)} samples`;
  }

  describeRange([from, to]) {
    const [begin, end] = [this.timeOf(from), this.timeOf(to)];
    const digits = end - begin < 60e3 ? 2 : 0;
    return `${formatClock(this.begin + begin, digits)} – ${formatClock(this.begin + end, digits)}`;
  }
}
