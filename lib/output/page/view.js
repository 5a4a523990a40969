// What the reader has chosen, and the sums that follow from it.

const SERIES_COLORS =
    ['#4c7ef3', '#f2994a', '#2fb394', '#a777e3', '#ec6a88', '#d4b62c', '#3fb7dd', '#8fb94a'];
const OTHERS_COLOR = '#a3abba';
// A difference of fewer standard deviations is not shown as a change.
const NOISE_LIMIT = 3;

class View {
  // `sources` has the element with the data of each measure that the page holds.
  constructor(sources, opening, onChange) {
    Object.assign(this, {sources, opening, onChange, recordings: {}, cache: new Map()});
    this.load(opening);
    this.state = this.initialState();
  }

  // A measure's data is decoded when it is first shown.
  load(measure) {
    this.recording = this.recordings[measure] ??=
        new Recording(measure, readData(this.sources.get(measure).textContent));
    this.recording.busiest.forEach(
        (program, i) => program.color = SERIES_COLORS[i] ?? OTHERS_COLOR);
    this.cache.clear();
  }

  // Keeps the times and the search, and the process if the other measure has it.
  switchTo(measure) {
    const {recording: old, state} = this;
    if (measure === old.measure) return;
    this.load(measure);
    const {step, slices, programs} = this.recording;
    const convert = (range) => range && [
      Math.floor(range[0] * old.step / step),
      Math.min(Math.ceil(range[1] * old.step / step), slices)
    ];
    const program = programs.find(({name}) => name === state.program);
    this.set({
      range: convert(state.range),
      visible: convert(state.visible),
      baseline: convert(state.baseline),
      program: program?.name ?? null,
      pid: program?.pids.has(state.pid) ? state.pid : null,
      zoom: null
    });
  }

  initialState() {
    const all = [0, this.recording.slices];
    // `program` is a process name, and `zoom` is {program, node} with an index of each.
    return {
      range: all,
      visible: all,
      baseline: null,
      program: null,
      pid: null,
      search: '',
      zoom: null
    };
  }

  set(changes) {
    Object.assign(this.state, changes);
    this.onChange();
  }

  isWhole([from, to]) {
    return from === 0 && to === this.recording.slices;
  }

  // Computes again only if one of the named parts of the state has changed.
  derive(name, parts, compute) {
    const key = JSON.stringify(parts.map((part) => this.state[part]));
    if (this.cache.get(name)?.key !== key) this.cache.set(name, {key, value: compute()});
    return this.cache.get(name).value;
  }

  get taskIsShown() {
    const {program, pid} = this.state;
    return this.derive(
        'tasks', ['program', 'pid'],
        () => Uint8Array.from(
            this.recording.tasks,
            (task) => (program ?? task.name) === task.name && (pid ?? task.pid) === task.pid));
  }

  // Running sums by entry, for 'range' or 'baseline'.
  sums(which) {
    return this.derive(
        which, [which, 'program', 'pid'],
        () => this.state[which] && this.recording.sumEntries(this.state[which], this.taskIsShown));
  }

  functionSums(which) {
    return this.derive(
        which + ' functions', [which, 'program', 'pid'],
        () => this.recording.sumFunctions(this.sums(which)));
  }

  // The timeline's layers: the reasons, or for CPU samples the programs.
  get series() {
    return this.derive(
        'series', ['program', 'pid'],
        () => this.recording.inThreads ? this.seriesByReason() : this.seriesByProgram());
  }

  seriesByReason() {
    const {recording, taskIsShown} = this;
    const {entryTask, entryNode, nodeReason} = recording;
    const names = Object.keys(REASON_COLORS);
    const seriesOfEntry = Int8Array.from(
        entryNode,
        (node, entry) => taskIsShown[entryTask[entry]] ? names.indexOf(nodeReason[node]) : -1);
    return recording.sumSlices(seriesOfEntry, names.length)
        .map((before, i) => ({name: names[i], color: REASON_COLORS[names[i]], before}))
        .filter(({before}) => before.at(-1) > 0);
  }

  // The busiest, and the rest.
  seriesByProgram() {
    const {busiest, tasks, entryTask} = this.recording;
    const shown = this.taskIsShown;
    const programs = busiest.filter(({name}) => (this.state.program ?? name) === name);
    const layers = programs.slice(0, SERIES_COLORS.length);
    const places = new Map(layers.map((program, i) => [program, i]));
    const ofTask = tasks.map((task, i) => shown[i] ? places.get(task.program) ?? places.size : -1);
    if (programs.length > layers.length) {
      layers.push({name: `${programs.length - layers.length} others`, color: OTHERS_COLOR});
    }
    const sums = this.recording.sumSlices(
        new Int8Array(entryTask.length).map((_, entry) => ofTask[entryTask[entry]]), layers.length);
    return layers.map(
        ({name, color}, i) => ({name, color, isProgram: i < places.size, before: sums[i]}));
  }

  // Null without a search. Text matches as it is, and also as a regular expression if it is one.
  get matches() {
    return this.derive('matches', ['search'], () => {
      const text = this.state.search.trim().toLowerCase();
      if (text === '') return null;
      let pattern = null;
      try {
        pattern = new RegExp(this.state.search.trim(), 'i');
      } catch {
        // Half-typed patterns and names such as "operator[" are plain text.
      }
      const {functions, nodeFunction, nodeParent, entryNode} = this.recording;
      const byFunction = Uint8Array.from(
          functions, (name) => name.toLowerCase().includes(text) || pattern?.test(name) === true);
      const byNode = new Uint8Array(nodeParent.length);
      for (let node = 1; node < byNode.length; node++) {
        byNode[node] = byNode[nodeParent[node]] | byFunction[nodeFunction[node]];
      }
      return {byFunction, byEntry: entryNode.map((node) => byNode[node])};
    });
  }

  // Running sums by slice of the samples that match the search, or null.
  get matchSeries() {
    return this.derive('match series', ['search', 'program', 'pid'], () => {
      const {matches, taskIsShown, recording} = this;
      return matches &&
          recording.sumSlices(
              new Int8Array(matches.byEntry.length)
                  .map(
                      (_, entry) =>
                          matches.byEntry[entry] && taskIsShown[recording.entryTask[entry]] ? 0 :
                                                                                              -1),
              1)[0];
    });
  }

  // Compares samples in the baseline with samples in the range.
  compare(before, after) {
    const {recording, state: {baseline, range}} = this;
    const [was, is] = [recording.rate(before, baseline), recording.rate(after, range)];
    const seconds = recording.recordedSeconds(range);
    const share = seconds / (seconds + recording.recordedSeconds(baseline));
    const variance = (before + after) * share * (1 - share) * recording.samplesPerObservation;
    const deviations = (Math.abs(after - (before + after) * share) - 0.5) / Math.sqrt(variance);
    return {was, is, delta: is - was, significant: deviations >= NOISE_LIMIT};
  }

  // The address's fragment holds the state, so that a link shows the same view.
  toFragment() {
    const initial = this.initialState();
    const changed =
        Object.entries(this.state)
            .filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(initial[name]));
    const {measure} = this.recording;
    if (measure !== this.opening) changed.unshift(['view', measure]);
    return new URLSearchParams(
               changed.map(
                   ([name,
                     value]) => [name, name === 'zoom' ? [value.program, value.node] : value]))
        .toString();
  }

  readFragment(fragment) {
    const given = new URLSearchParams(fragment);
    this.load(this.sources.has(given.get('view')) ? given.get('view') : this.opening);
    const state = this.initialState();
    const {slices, programs, nodeParent} = this.recording;
    const pair = (name) => /^(\d+),(\d+)$/.exec(given.get(name) ?? '')?.slice(1).map(Number) ?? [];
    for (const name of ['range', 'visible', 'baseline']) {
      const [from, to] = pair(name);
      if (from < to && to <= slices) state[name] = [from, to];
    }
    const [index, node] = pair('zoom');
    if (index < programs.length && node < nodeParent.length) state.zoom = {program: index, node};
    const program = programs.find(({name}) => name === given.get('program'));
    state.program = program?.name ?? null;
    const pid = Number.parseInt(given.get('pid'), 10);
    if (program?.pids.has(pid)) state.pid = pid;
    state.search = given.get('search') ?? '';
    this.set(state);
  }
}
