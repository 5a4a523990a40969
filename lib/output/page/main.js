// The heading and the controls, and the start of the page.

const MOST_PROGRAMS_LISTED = 500;
const MOST_PIDS_LISTED = 20;
const MOST_HOLES_LISTED = 100;
const TIMELINE_TITLES = {
  cpu: 'CPU, in cores',
  waits: 'Waiting, in threads',
  wall: 'Running and waiting, in threads'
};

function drawHeading(recording) {
  const {host, facts, labels, begin, length, holes, idleThreads} = recording;
  const when = `${formatDate(begin)} ${formatClock(begin)} ${formatZone(begin)}`;
  document.title = `${host} ${when} · profd`;
  byId('host').textContent = host;
  byId('when').textContent = `${when}, ${formatDuration(length)}`;
  byId('facts').textContent =
      [recording.describeSamples(recording.samples), ...facts, ...labels].join(' · ');
  byId('made-by').textContent = `Made by profd ${recording.profd}.`;
  byId('timeline-title').textContent =
      recording.event.clock ? TIMELINE_TITLES[recording.measure] : recording.unit;
  for (const button of byId('measures').children) {
    button.setAttribute('aria-pressed', button.value === recording.measure);
  }
  const idle =
      idleThreads === 1 ? '1 idle thread is' : `${formatCount(idleThreads)} idle threads are`;
  byId('idle').textContent = idleThreads > 0 ? idle + ' not shown' : '';

  const notices = recording.warnings.map((text) => element('p', {className: 'notice'}, text));
  if (holes.length > 0) {
    const causes = [...new Set(holes.map((hole) => hole.cause.replaceAll('_', ' ')))].join(', ');
    const lines = holes.slice(0, MOST_HOLES_LISTED)
                      .map(
                          (hole) => element(
                              'div', {},
                              `${formatClock(begin + hole.begin, 3)}, for ${
                                  formatDuration(hole.end - hole.begin)}: ` +
                                  describeHole(hole)));
    notices.push(element(
        'details', {className: 'notice'},
        element(
            'summary', {},
            `The window has ${holes.length === 1 ? 'a hole' : holes.length + ' holes'}: ${causes}`),
        ...lines));
  }
  byId('notices').replaceChildren(...notices);
}

// An option's value is the JSON of [process name, pid].
function listProcesses(recording) {
  const option = (text, program, pid) =>
      element('option', {value: JSON.stringify([program, pid])}, text);
  const options = [option('All processes', null, null)];
  const describe = (text, samples, user) =>
      `${text} (${user ? user + ', ' : ''}${formatPercent(samples, recording.samples)})`;
  for (const {name, samples, pids, users} of recording.busiest.slice(0, MOST_PROGRAMS_LISTED)) {
    const owners = [...new Set(users.values())];
    options.push(option(describe(name, samples, owners.length === 1 && owners[0]), name, null));
    if (pids.size === 1) continue;
    for (const [pid, own] of [...pids].sort((a, b) => b[1] - a[1]).slice(0, MOST_PIDS_LISTED)) {
      options.push(option(describe(`\u2003pid ${pid}`, own, users.get(pid)), name, pid));
    }
  }
  byId('process').replaceChildren(...options);
}

// The range becomes the baseline, and the time beside it the range. Of everything, two halves.
function startComparing(view) {
  const [from, to] = view.state.range;
  const {slices} = view.recording;
  if (view.isWhole([from, to])) {
    const middle = Math.ceil(slices / 2);
    return view.set({baseline: [0, middle], range: [Math.min(middle, slices - 1), slices]});
  }
  const length = to - from;
  view.set({
    baseline: [from, to],
    range: slices - to >= Math.min(from, length) ? [to, Math.min(to + length, slices)] :
                                                   [Math.max(from - length, 0), from]
  });
}

// The measures that the page holds. The buttons of the others are disabled, and it says why.
function findMeasures() {
  const sources = new Map();
  const absences = new Set();
  for (const button of byId('measures').children) {
    const source = byId(button.value + '-data');
    button.disabled = 'absent' in source.dataset;
    if (button.disabled)
      absences.add(button.title = readData(source.textContent).why);
    else
      sources.set(button.value, source);
  }
  byId('absent').textContent = [...absences].join(' · ');
  return {
    sources,
    opening: [...sources.keys()].find((name) => 'opening' in sources.get(name).dataset)
  };
}

function connectControls(view) {
  const {state} = view;
  const reset = () => view.set(view.initialState());
  for (const button of byId('measures').children)
    button.onclick = () => view.switchTo(button.value);
  byId('process').onchange = ({target}) => {
    const [program, pid] = JSON.parse(target.value);
    view.set({program, pid, zoom: null});
  };
  byId('search').oninput = ({target}) => view.set({search: target.value});
  byId('compare').onclick = () =>
      state.baseline ? view.set({baseline: null}) : startComparing(view);
  byId('swap').onclick = () => view.set({baseline: state.range, range: state.baseline});
  byId('magnify').onclick = () =>
      view.set({visible: view.isWhole(state.visible) ? state.range : view.initialState().visible});
  byId('reset').onclick = reset;
  document.addEventListener('keydown', (event) => {
    if (event.target === byId('search')) return;
    if (event.key === 'Escape') reset();
    if (event.key !== '/') return;
    event.preventDefault();
    byId('search').focus();
  });
}

function drawControls(view) {
  const {recording, state, matchSeries} = view;
  const legend = view.derive(
      'legend', ['program', 'pid'],
      () => view.series.map(
          ({name, color, isProgram}) => element(
              'button', {
                disabled: !isProgram,
                onclick: () => view.set(
                    {program: state.program === name ? null : name, pid: null, zoom: null}),
              },
              swatch(color), name)));
  if (byId('legend').firstChild !== legend[0]) byId('legend').replaceChildren(...legend);
  byId('process').value = JSON.stringify([state.program, state.pid]);
  if (byId('search').value !== state.search) byId('search').value = state.search;
  byId('compare').setAttribute('aria-pressed', state.baseline !== null);
  byId('swap').hidden = state.baseline === null;
  byId('magnify').textContent = view.isWhole(state.visible) ? 'Magnify' : 'Whole window';
  byId('magnify').disabled = view.isWhole(state.visible) && view.isWhole(state.range);

  const samples = view.sums('range').at(-1);
  const rate = `${formatNumber(recording.rate(samples, state.range))} ${recording.unit}`;
  const parts = [
    recording.describeRange(state.range) + ' · ', element('b', {}, rate), ' · ',
    element('span', {id: 'selected-samples'}, recording.describeSamples(samples))
  ];
  if (state.baseline) {
    const {delta} = view.compare(view.sums('baseline').at(-1), samples);
    parts.push(
        ' · ', element('b', {}, formatSigned(delta)),
        ' against the baseline: ', element('span', {className: 'grew'}, 'grew'), ', ',
        element('span', {className: 'shrank'}, 'shrank'));
  }
  byId('selection').replaceChildren(...parts);
  byId('matches').textContent = !matchSeries ?
      '' :
      formatPercent(matchSeries[state.range[1]] - matchSeries[state.range[0]], samples) + ' match';
}

function start() {
  const {sources, opening} = findMeasures();
  let headed = null;
  let frame = 0;
  let settling = 0;
  const view = new View(sources, opening, () => {
    frame ||= requestAnimationFrame(draw);
    document.body.setAttribute('aria-busy', true);
    clearTimeout(settling);
  });
  const timeline = new Timeline(byId('timeline'), view);
  const flame = new FlameGraph(byId('flame'), view);
  const table = new FunctionTable(byId('functions'), view);

  function draw() {
    frame = 0;
    if (headed !== view.recording) {
      headed = view.recording;
      drawHeading(headed);
      listProcesses(headed);
    }
    drawControls(view);
    timeline.draw();
    flame.draw();
    settling = setTimeout(settle, 100);
  }
  // The table walks every node, and browsers limit changes of address, so both wait for a pause.
  function settle() {
    table.draw();
    document.body.setAttribute('aria-busy', false);
    const fragment = view.toFragment();
    if (fragment !== location.hash.slice(1)) history.replaceState(null, '', '#' + fragment);
  }

  connectControls(view);
  window.addEventListener('hashchange', () => view.readFragment(location.hash.slice(1)));
  window.addEventListener('resize', view.onChange);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', view.onChange);
  view.readFragment(location.hash.slice(1));
}

start();
