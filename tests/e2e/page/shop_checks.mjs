// Usage: node shop_checks.mjs CHECK PAGE PROFCTL...
//
// The page shows the minute of PlayShop, in stage.cc.
import assert from 'node:assert/strict';
import {join} from 'node:path';

import {
  address,
  assertNear,
  boxName,
  browser,
  findBox,
  flamePixels,
  onFlame,
  onTimeline,
  openWith,
  page,
  profctl,
  runCheck,
  search,
  select,
  selectedRate,
  selectedSamples,
  show,
  shown,
  spanIn,
  tableColumn,
  tableFunctions,
  tooltipAt,
} from './reader.mjs';

const begin = Number(/visible=(\d+)/.exec(page)[1]);
const seconds = (from, to) => `${begin + 1000 * from},${begin + 1000 * to}`;
const selectSeconds = (from, to, options) => select(from / 60, to / 60, options);
const focused = () =>
  browser.run(() => document.activeElement.id || document.activeElement.textContent);

async function assertAgreesWithDiff(view, [from, to], baseline) {
  await openWith({
    view,
    range: seconds(from, to),
    baseline: seconds(baseline, baseline + to - from),
  });
  const [since, until, earlier] = [from, to, baseline].map((time) => '@' + (begin / 1000 + time));
  const {changes} = profctl(
    'diff',
    '--since',
    since,
    '--until',
    until,
    '--baseline',
    earlier,
    '--limit',
    '200',
    ...(view === 'cpu' ? [] : ['--' + view]),
  ).diff;
  const columns = await Promise.all(
    ['.process', '.reason', '.name', ':first-child'].map(tableColumn),
  );
  const rows = columns[0].map((process, i) => [
    `${process} ${columns[1][i] ?? ''} ${columns[2][i].replace(/,? most in .*/, '')}`,
    columns[3][i],
  ]);
  const expected = changes.map((change) => {
    const remarks = [
      change.whole_window && 'the rest of it',
      change.function && change.with_callees && 'with its callees',
    ];
    const name =
      `${change.function || '[the whole process]'} ${remarks.filter(Boolean).join(', ')}`.trim();
    return [
      `${[change.process, change.script].join(' ').trim()} ${change.reason} ${name}`,
      change.delta,
    ];
  });
  for (const list of [rows, expected]) list.sort((a, b) => a[0].localeCompare(b[0]));
  assert.deepEqual(
    rows.map(([key]) => key),
    expected.map(([key]) => key),
    `${view} ${from} ${to} ${baseline}`,
  );
  rows.forEach(([, delta], i) => assertNear(delta, expected[i][1], 0.011));
  return changes.length;
}

// What the timeline writes in one drawing, with where.
async function timelineLabels() {
  await browser.run(() => {
    const {fillText} = CanvasRenderingContext2D.prototype;
    window.labels = new Map();
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
      const {width} = this.measureText(text);
      const left = x - {center: width / 2, right: width, left: 0, start: 0}[this.textAlign];
      if (this.canvas.id === 'timeline')
        window.labels.set(`${text} ${left} ${y}`, {text, left, right: left + width, y});
      fillText.apply(this, arguments);
    };
    window.dispatchEvent(new Event('resize'));
  });
  await browser.settle();
  return browser.run(() => [...window.labels.values()]);
}

await runCheck({
  async findingLeadsToHolder() {
    assert.deepEqual((await browser.texts('#marks .finding')).sort(), ['cpu', 'lock']);
    await browser.click('#marks .finding', 'lock');
    assert.equal(await shown(), 'Waiting');
    const [range, baseline] = [await spanIn('range'), await spanIn('baseline')];
    assertNear(range[0], begin + 42e3, 1000);
    assertNear(range[1], begin + 48e3, 1000);
    assert.ok(baseline[1] <= range[0]);
    const stack = [];
    for (let level = 1; level <= 5; level++) stack.push(await boxName(0.5, level));
    assert.deepEqual(stack, ['shop', 'serve', 'handle_request', 'look_up_price', '[lock]']);
    assert.deepEqual(await tableFunctions(), ['look_up_price']);

    assert.deepEqual(await browser.texts('.lane .thread'), [
      'reloader4711',
      ...[1, 2, 3, 4, 5, 6, 7, 8].map((n) => 'handler470' + n),
    ]);
    const lane = await browser.boundsOf('.lane:nth-child(3) canvas');
    const visible = await spanIn('visible');
    const inConvoy = {
      x: lane.x + (lane.width * (begin + 45e3 - visible[0])) / (visible[1] - visible[0]),
      y: lane.y + 7,
    };
    assert.match(
      await tooltipAt(inConvoy),
      /^lock: thread 4702 \(handler\) of shop\n.*\nin look_up_price.*\nWaited for thread 4711 \(reloader\)/,
    );
    await browser.click(inConvoy);
    assert.equal((await tableFunctions())[0], 'regex_backtrack');
    assertNear(await selectedRate(), 1, 0.02);
  },

  async thinlySpreadGrowth() {
    assert.equal(await assertAgreesWithDiff('cpu', [24, 30], 15), 1);
    assert.deepEqual(await tableFunctions(), ['optimize']);
    assert.deepEqual(await tableColumn(':first-child'), ['+0.69']);
    assert.deepEqual((await browser.texts('#functions th')).slice(0, 3), [
      'Change, cores',
      'Baseline, cores',
      'Range, cores',
    ]);
    assert.equal(await assertAgreesWithDiff('cpu', [33, 39], 15), 0);
    assert.equal(await browser.text('#table-title'), 'Nothing changed by more than sampling noise');
  },

  async agreesWithDiff() {
    let changes = 0;
    for (const view of ['cpu', 'waits', 'wall']) {
      for (const [range, baseline] of [
        [[30, 60], 0],
        [[20, 30], 5],
        [[12, 16], 44],
      ])
        changes += await assertAgreesWithDiff(view, range, baseline);
    }
    assert.ok(changes > 10);
  },

  async baselineInHole() {
    await selectSeconds(14, 20);
    await selectSeconds(7, 11, {shift: true});
    assert.match(await browser.text('#table-title'), /^Nothing was recorded in the baseline/);
    assert.deepEqual(await tableFunctions(), []);
    assert.doesNotMatch(await browser.text('#selection'), /\+/);
    assert.match(await browser.text('#notices'), /The baseline has a hole: not recording/);
    // A baseline that is partly in the hole counts only what was recorded.
    assert.equal(await assertAgreesWithDiff('cpu', [14, 22], 2), 0);
  },

  async compareKeepsRange() {
    await selectSeconds(24, 30);
    const [range, button] = [await spanIn('range'), await browser.boundsOf('#compare')];
    await browser.click('#magnify');
    await browser.click('#compare');
    assert.deepEqual(await spanIn('range'), range);
    const [baseline, visible] = [await spanIn('baseline'), await spanIn('visible')];
    assert.deepEqual(baseline, [2 * range[0] - range[1], range[0]]);
    assert.ok(visible[0] <= baseline[0] && visible[1] >= range[1]);
    assert.match((await tableColumn(':first-child'))[0], /^\+0\.6/);
    assert.deepEqual(await browser.boundsOf('#compare'), button);

    await browser.click('#magnify');
    await browser.click('#swap');
    assert.deepEqual(await spanIn('range'), baseline);
    assert.ok((await spanIn('visible'))[0] <= baseline[0]);
  },

  async tableFollowsZoom() {
    assert.deepEqual(
      [(await tableFunctions())[0], (await tableColumn('.process'))[0]],
      ['render_template', 'shop'],
    );
    await browser.click(await findBox('python3 api.py', 1));
    assert.equal(await browser.text('#table-title'), 'Hottest functions in python3 api.py');
    assert.deepEqual(new Set(await tableColumn('.process')), new Set(['python3 api.py']));
    assert.match((await tableFunctions())[0], /render_page/);
  },

  async stepsAreUndone() {
    const steps = [await address()];
    const step = async (action) => {
      await action();
      steps.push(await address());
      assert.notDeepEqual(steps.at(-1), steps.at(-2));
    };
    await step(() => selectSeconds(24, 30, {moves: 8}));
    await step(() => selectSeconds(15, 21, {shift: true}));
    await step(async () => browser.click(await findBox('cc1plus', 1)));
    await step(() => search('pass'));
    await browser.click(await onTimeline(0.9));
    assert.deepEqual(await address(), steps.at(-1));
    for (const dropped of ['search', 'zoom', 'baseline', 'range']) {
      const expected = await address();
      delete expected[dropped];
      await step(() => browser.press('Escape'));
      assert.deepEqual(steps.at(-1), expected);
    }
    for (const earlier of steps.slice(0, -1).reverse()) {
      await browser.back();
      assert.deepEqual(await address(), earlier);
    }
    await browser.click('#undo');
    assert.deepEqual(await address(), steps[0]);
    await browser.click('#redo');
    assert.deepEqual(await address(), steps[1]);
  },

  async searchIsLiteral() {
    await openWith({range: seconds(12, 24)});
    assertNear(await search('[kernel]'), (100 * 0.2) / 2.24, 2);
    assert.deepEqual((await tableFunctions()).sort(), ['ksys_write', 'vfs_write']);
    assertNear(await search('API.py'), (100 * 0.3) / 2.24, 2);
    assert.deepEqual(new Set(await tableColumn('.process')), new Set(['python3 api.py']));
    assert.equal(await search('[x]'), '0.0% match');

    await search('main');
    assert.deepEqual(await tableColumn('.binary'), ['db', 'python3']);
    await browser.click('#functions tbody tr', 'python3');
    assert.equal((await address()).binary, 'python3');
    await browser.press('Escape');
    assertNear(await browser.text('#matches'), (100 * 0.4) / 2.24, 2);
  },

  async narrowWindow() {
    for (const width of [640, 400]) {
      await browser.resize(width, 900);
      for (const fields of [
        {},
        {
          view: 'wall',
          range: seconds(42, 48),
          baseline: seconds(32, 38),
          function: 'look_up_price',
        },
      ]) {
        await openWith(fields);
        assert.ok((await browser.boundsOf('#functions td.name')).width > width / 4);
        assert.ok(
          await browser.run(
            () => document.documentElement.scrollWidth <= document.documentElement.clientWidth,
          ),
        );
      }
    }
  },

  async keyboard() {
    const tabTo = async (name) => {
      for (let i = 0; (await focused()) !== name; i++) {
        assert.ok(i < 60, `Tab does not reach ${name}`);
        await browser.press('Tab');
      }
    };
    await tabTo('timeline');
    await browser.press('ArrowRight', 'ArrowRight');
    assert.equal((await address()).range, seconds(3.75, 18.75));
    await tabTo('magnify');
    await browser.press('Enter');
    assert.equal(await focused(), 'magnify');

    await tabTo('flame');
    await browser.press('ArrowDown', 'ArrowDown', 'ArrowDown', 'ArrowLeft');
    assert.match(await browser.text('#flame-cursor'), /^flush_log · program: db/);
    await browser.press('Enter');
    assert.equal(await browser.text('#table-title'), 'Hottest functions under flush_log in db');
    await browser.press('ArrowDown');
    assert.match(await browser.text('#flame-cursor'), /^write · library: libc.so.6/);

    await tabTo('Total, cores');
    await browser.press('Enter');
    assert.equal(await focused(), 'Total, cores');
    await tabTo('ksys_write');
    await browser.press('Enter');
    assert.equal(await focused(), 'ksys_write');
    assert.equal(await browser.text('#details h3'), 'ksys_write');
  },

  async emptyViewsSayWhy() {
    const why = async (fields) => {
      await openWith(fields);
      return browser.text('#empty');
    };
    assert.equal(
      await why({range: seconds(7, 11)}),
      'Nothing was recorded in this range: not recording.',
    );
    assert.equal(
      await why({range: seconds(14, 20), program: 'cc1plus'}),
      'Nothing in this range passes the filter: process cc1plus.',
    );
    assert.match(await why({range: seconds(14, 20), view: 'waits'}), /^Every thread here was idle/);
    await browser.click('#idle');
    assert.equal(await selectedRate(), '8.00 threads');

    assert.match(await why({zoom: 'zz.zz'}), /^The box that is zoomed into has nothing/);
    assert.equal(
      await why({range: '9,1', view: 'toString', pid: '-1', group: '__proto__', follow: 'x'}),
      '',
    );
  },

  async smallThings() {
    await browser.click('#functions th button', 'Total');
    assert.equal((await address()).sort, 'total');
    await browser.reload();
    assert.equal((await tableFunctions())[0], 'main');

    for (const [range, baseline] of [
      [
        [30, 30.2],
        [30.3, 30.5],
      ],
      [
        [59.8, 60],
        [59.5, 59.7],
      ],
      [
        [0, 0.1],
        [0.2, 0.3],
      ],
    ]) {
      await openWith({range: seconds(...range), baseline: seconds(...baseline)});
      const labels = await timelineLabels();
      assert.equal(labels.filter(({text}) => text.endsWith(' ms')).length, 2);
      for (const a of labels)
        assert.ok(
          labels.every((b) => a === b || a.y !== b.y || a.right < b.left || b.right < a.left),
          a.text,
        );
    }

    await openWith({});
    await browser.resize(1280, 700);
    const point = await onFlame(0.5, 0);
    assert.notEqual(await tooltipAt(point), '');
    await browser.run(() => window.scrollBy(0, 400));
    await browser.until(
      'the tooltip to go',
      () => browser.run(() => document.getElementById('tooltip').hidden),
      5,
    );
  },

  async groupsAndFilters() {
    await openWith({range: seconds(54, 60)});
    assert.equal(
      (await browser.texts('#program option')).filter((text) => text.startsWith('job-')).length,
      200,
    );
    assert.equal((await browser.texts('#legend > *')).at(-1), '198 others');
    await browser.choose('#program', 'job-199 ');
    assert.equal(await selectedSamples(), 1);
    await browser.choose('#program', 'All');

    await browser.choose('#group', 'By unit');
    await browser.click('#legend button', 'jobs.service');
    assert.equal(await selectedSamples(), 200);
    assert.equal(await boxName(0.5, 1), 'jobs.service');
    await browser.choose('#unit', 'All');

    await browser.choose('#group', 'By container');
    assert.deepEqual(await browser.texts('#legend > *'), ['[no container]', '3f4e5d6c7b8a']);
    await browser.choose('#container', '3f4e5d6c7b8a');
    assert.deepEqual(new Set(await tableColumn('.process')), new Set(['java']));
    await browser.choose('#container', 'All');

    await browser.choose('#group', 'By thread');
    await browser.choose('#tid', '4703 handler');
    assert.equal(await boxName(0.5, 1), 'handler (4703)');
    await openWith({unit: 'python3'});
    assert.deepEqual(
      (await browser.texts('#pid option')).map((text) => text.split(' (')[0]),
      ['All pids', '810 python3 api.py, www', '820 python3 mail.py, www'],
    );
  },

  // Of PlayPods.
  async containersByName() {
    const processes = async () => (await tableColumn('.process')).sort();
    const legendBy = async (group) => {
      await browser.choose('#group', group);
      return browser.texts('#legend > *');
    };
    await openWith({});
    assert.deepEqual(await legendBy('By pod'), ['shop/web-0', 'staging/web-0', '[no pod]']);
    assert.deepEqual(await legendBy('By image'), ['app:1', 'app:2', 'envoy:1', 'postgres:16']);
    assert.deepEqual(await legendBy('By container'), [
      'app (shop/web-0)',
      'app (staging/web-0)',
      'proxy (shop/web-0)',
      'db',
    ]);
    await browser.click('#legend button', 'app (staging/web-0)');
    assert.deepEqual(await processes(), ['staged']);
    await browser.choose('#pod', 'All');
    assert.deepEqual(await processes(), ['front', 'staged']);
    for (const [filter, expected] of [
      [{container: 'db'}, ['postgres']],
      [{container: 'db11'}, ['front']],
      [{container: 'p*o*y'}, ['envoy']],
      [{pod: 'shop/*'}, ['envoy', 'front']],
      [{pod: 'web-0', container: 'app'}, ['front', 'staged']],
    ]) {
      await openWith(filter);
      assert.deepEqual(await processes(), expected);
    }
  },

  async functionDetails() {
    await openWith({program: 'db'});
    await browser.click('#functions td button', 'run_query');
    assert.deepEqual(await browser.texts('#callers button'), ['main']);
    assert.deepEqual(await browser.texts('#callees button'), ['scan_index', 'sort_rows']);
    const [since, until] = [0, 60].map((time) => '@' + (begin / 1000 + time));
    const {rows} = profctl('top', '--since', since, '--until', until, '--callees', 'run_query').top;
    (await browser.texts('#callees .detail > span')).forEach((cores, i) =>
      assertNear(cores, rows[i].total.cores, 0.006),
    );
    await browser.click('#callees button', 'sort_rows');
    await browser.click('#callees button', 'memcmp');
    assert.match(await browser.text('#details'), /library: libc.so.6/);
    assert.match(await browser.text('#lines'), /^No lines are known/);

    await openWith({view: 'waits', function: 'pthread_mutex_lock'});
    assert.deepEqual(await browser.texts('#callers button'), ['look_up_price']);

    for (const [name, kind, line] of [
      ['render_page', 'Python', 'app.py:11'],
      ['Scorer.score', 'Java', 'App.java:12'],
    ]) {
      await openWith({});
      await browser.click('#functions td button', name);
      assert.match(await browser.text('#details p'), new RegExp('^' + kind));
      assert.deepEqual(await browser.texts('#lines code'), [line]);
    }
  },

  async singleSample() {
    await openWith({lanes: 'on', tid: 4711});
    await browser.wheel(await onTimeline(45 / 60), -60, {ctrl: true, turns: 30});
    await browser.until(
      'the address',
      async () => (await spanIn('visible')).reduce((a, b) => b - a) === 20,
    );
    await browser.click('.lane canvas');
    assert.equal(await browser.text('#selected-samples'), '10 ms of thread time');
    await show('cpu');
    assert.equal(await browser.text('#selected-samples'), '1 sample');
    assert.equal(await boxName(0.5, 3), 'regex_backtrack');
  },

  async everyView() {
    const views = {
      opening: () => openWith({}),
      convoy: () => browser.click('#findings button', 'lock'),
      holder: () => browser.click('.lane .holder'),
      spike: async () => {
        await openWith({});
        await browser.click('#findings button', 'cc1plus');
      },
      both: () => openWith({view: 'wall', range: seconds(40, 50), function: 'handle_request'}),
      hole: () => openWith({range: seconds(7, 11), group: 'unit', search: 'db'}),
      samples: () => openWith({visible: seconds(42, 42.3), lanes: 'on', function: 'Scorer.score'}),
      narrow: async () => {
        await browser.resize(640, 1700);
        await openWith({view: 'wall', range: seconds(42, 48), baseline: seconds(32, 38)});
      },
    };
    await browser.resize(1280, 1080);
    for (const [name, open] of Object.entries(views)) {
      await open();
      await browser.hover({x: 1, y: 1});
      const drawings = new Set();
      for (const theme of ['light', 'dark']) {
        await browser.useTheme(theme);
        drawings.add(await flamePixels());
        if (process.env.PROFD_SCREENSHOTS)
          await browser.screenshot(join(process.env.PROFD_SCREENSHOTS, `${name}-${theme}.png`));
      }
      assert.equal(drawings.size, 2, name);
    }
  },
});
