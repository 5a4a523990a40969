// The hottest functions of the range or, with a baseline, those that changed most.

const TABLE_ROWS = 30;

class FunctionTable {
  constructor(table, view) {
    Object.assign(this, {table, view, measure: 'self'});
  }

  get recording() {
    return this.view.recording;
  }

  draw() {
    const {inThreads} = this.recording;
    const comparing = this.view.state.baseline !== null;
    const {headings, rows} = comparing ? this.changes() : this.hottest();
    const none = comparing ? 'No function changed by more than sampling noise' : 'No functions';
    byId('table-title').textContent = rows.length === 0 ? none :
        comparing                                       ? 'Functions that changed most' :
        inThreads                                       ? 'Functions with the most thread time' :
                                                          'Hottest functions';

    this.table.tHead.replaceChildren(element(
        'tr', {}, ...headings.map(([text, measure]) => this.heading(text, measure)),
        ...inThreads ? [element('th', {className: 'reason'}, 'Reason')] : [],
        element('th', {className: 'name'}, 'Function'),
        element('th', {className: 'binary'}, 'Binary')));
    this.table.tBodies[0].replaceChildren(...rows.map(({fn, cells}) => {
      const name = this.recording.functions[fn];
      const search = '^' + name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&') + '$';
      return element(
          'tr', {onclick: () => this.view.set({search})},
          ...cells.map(([text, style = '']) => element('td', {className: 'number ' + style}, text)),
          ...inThreads ? [element('td', {className: 'reason'}, ...this.reasonsOf(fn))] : [],
          element('td', {className: 'name', title: name}, name),
          element('td', {className: 'binary'}, this.recording.binaryOf(fn).name));
    }));
  }

  // Of the function's self time, the largest first.
  reasonsOf(fn) {
    const reasons = Object.entries(this.view.functionSums('range').reasons.get(fn) ?? {})
                        .sort((a, b) => b[1] - a[1])
                        .map(([reason]) => reason);
    return reasons.length === 0 ? [] : [swatch(REASON_COLORS[reasons[0]]), reasons.join(', ')];
  }

  heading(text, measure) {
    const onclick = () => {
      this.measure = measure;
      this.draw();
    };
    const cell = element(
        'th', {className: 'number'},
        measure ? element('button', {onclick, title: 'Sort by this'}, text) : text);
    if (measure === this.measure) cell.setAttribute('aria-sort', 'descending');
    return cell;
  }

  // Every wait passes through the same functions of the kernel, which would fill the table.
  isListed(fn) {
    const {recording, view} = this;
    if (!recording.inThreads) return true;
    if (recording.isReason(fn)) return false;
    if (!recording.binaryOf(fn).kernel || view.matches) return true;
    return ['range', 'baseline'].some(
        (which) => view.state[which] && view.functionSums(which).self[fn] > 0);
  }

  // The functions with the highest positive scores, among those that match the search.
  best(scoreOf) {
    const {matches} = this.view;
    const best = [];
    for (let fn = 0; fn < this.recording.functions.length; fn++) {
      if (!this.isListed(fn)) continue;
      const score = matches && !matches.byFunction[fn] ? 0 : scoreOf(fn);
      if (score <= (best[TABLE_ROWS - 1]?.score ?? 0)) continue;
      best.push({fn, score});
      best.sort((a, b) => b.score - a.score).splice(TABLE_ROWS);
    }
    return best.map(({fn}) => fn);
  }

  hottest() {
    const {recording, view} = this;
    const sums = view.functionSums('range');
    const whole = view.sums('range').at(-1);
    const unit = recording.event.clock ? recording.unit : '/s';
    const cellsOf = (samples) => [
        [formatNumber(recording.rate(samples, view.state.range))], [formatPercent(samples, whole)]];
    // The total breaks ties, which lists callers that have no time of their own.
    const rows =
        this.best((fn) => sums[this.measure][fn] + sums.total[fn] / (whole + 1))
            .map((fn) => ({fn, cells: [...cellsOf(sums.self[fn]), ...cellsOf(sums.total[fn])]}));
    return {
      rows,
      headings: [[`Self, ${unit}`, 'self'], ['Self %'], [`Total, ${unit}`, 'total'], ['Total %']]
    };
  }

  changes() {
    const [before, after] = ['baseline', 'range'].map((which) => this.view.functionSums(which));
    const changeOf = (fn, measure) => this.view.compare(before[measure][fn], after[measure][fn]);
    const cellOf = ({delta, significant}) =>
        [formatSigned(delta),
         !significant  ? '' :
             delta > 0 ? 'grew' :
                         'shrank'];
    const rows = this.best((fn) => {
                       if (before.total[fn] + after.total[fn] === 0) return 0;
                       const {delta, significant} = changeOf(fn, this.measure);
                       return significant ? Math.abs(delta) : 0;
                     })
                     .map((fn) => {
                       const {was, is, delta} = changeOf(fn, this.measure);
                       return {
                         fn,
                         delta,
                         cells: [
                           cellOf(changeOf(fn, 'self')), cellOf(changeOf(fn, 'total')),
                           [formatNumber(was)], [formatNumber(is)]
                         ]
                       };
                     })
                     .sort((a, b) => b.delta - a.delta);
    return {
      rows,
      headings: [['Self change', 'self'], ['Total change', 'total'], ['Baseline'], ['Range']]
    };
  }
}
