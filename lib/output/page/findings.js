// What explain found, as a list and as marks on the timeline, beside those of captures and reboots.
import {afterPress, byId, element, keyedButton, refill} from './dom.js';
import {
  asSentence,
  clamp,
  counted,
  formatSpan,
  hull,
  lengthOf,
  overlaps,
  spanOf,
} from './format.js';
import {programLabel} from './sheet.js';
import {Refusal, ServedSource} from './sources.js';
import {NO_FILTER} from './state.js';
import {Tally} from './stacks.js';

/** @import {Source} from './sources.js' */
/** @import {Stacks} from './stacks.js' */
/** @import {Choices} from './state.js' */

const SHORTEST_FINDING = 1000;
const SHORTEST_BASELINE = 3000;
// An incident shows only against the time around it.
const SHORTEST_EXPLAINED = 120e3;
// In up to so much time, a closer look finds nothing more.
const WHOLLY_EXPLAINED = 900e3;
const EXPLAIN_AGAIN_AFTER = 10e3;

/** @type {(finding: FindingJson) => string} */
const subjectOf = (finding) =>
  [finding.kind, finding.process, finding.script, finding.function].join('\n');

export class Findings {
  /** @type {FindingJson[]} The weightiest first. */
  #known = [];
  /** @type {FindingJson | null} The one that was clicked, until its stack is found. */
  #sought = null;
  /** @type {{span: Span, heldUntil: number, asking: AbortController} | null} */
  #latest = null;
  #asking = 0;
  #answered = false;
  #failed = false;
  #remark = '';

  /**
   * @param {Choices} choices
   * @param {Source} source
   */
  constructor(choices, source) {
    this.choices = choices;
    this.source = source;
  }

  /**
   * Asks about the visible time, since lighter findings and earlier repeats show only in less time.
   * What is found stays, so the first and widest question is never given up.
   */
  async explainVisible() {
    const {visible} = this.choices;
    const middle = (visible[0] + visible[1]) / 2;
    const span = hull(
      visible,
      this.choices.placed(middle - SHORTEST_EXPLAINED / 2, SHORTEST_EXPLAINED),
    );
    if (this.#latest) {
      const asked = this.#latest.span;
      const heldEnd = Math.min(visible[1], this.source.held[1]);
      const isCovered =
        visible[0] >= asked[0] && heldEnd <= this.#latest.heldUntil + EXPLAIN_AGAIN_AFTER;
      if (isCovered && lengthOf(asked) <= Math.max(WHOLLY_EXPLAINED, 2 * lengthOf(span))) return;
      if (this.#answered) this.#latest.asking.abort();
      else if (this.#asking > 0) return;
    }
    const question = (this.#latest = {
      span,
      heldUntil: Math.min(span[1], this.source.held[1]),
      asking: new AbortController(),
    });
    this.#failed = false;
    this.#asking++;
    this.draw();
    try {
      const {
        findings,
        findings_omitted: omitted,
        warnings,
      } = await this.source.explain(span, question.asking.signal);
      findings.forEach((finding) => this.#add(finding));
      this.#remark = [
        ...(omitted > 0 ? [`Zoom in for ${counted(omitted, 'lighter finding')}`] : []),
        ...warnings,
      ]
        .map(asSentence)
        .join(' ');
    } catch (error) {
      if (question.asking.signal.aborted) return;
      // Any other failure would come again, at the same cost to the host.
      if (error instanceof Refusal && error.isLoss) this.#latest = null;
      this.#failed = true;
      this.#remark = asSentence('explain failed: ' + /** @type {Error} */ (error).message);
    } finally {
      await afterPress();
      this.#asking--;
      this.#answered = true;
      this.draw();
    }
    // The view may have moved during the first question.
    if (!this.#failed && this.source instanceof ServedSource) this.explainVisible();
  }

  /** @param {FindingJson} finding */
  #add(finding) {
    const same = this.#known.find(
      (old) => subjectOf(old) === subjectOf(finding) && overlaps(spanOf(old), spanOf(finding)),
    );
    if (!same) this.#known.push(finding);
    else if (same.ongoing && spanOf(finding)[1] > spanOf(same)[1])
      Object.assign(same, finding, {start: same.start});
    this.#known.sort((a, b) => b.weight - a.weight);
  }

  /** @param {FindingJson} finding */
  #select(finding) {
    const {choices, source} = this;
    const [begin, end] = spanOf(finding);
    const range = choices.placed(
      Math.min(begin, end - SHORTEST_FINDING),
      Math.max(end - begin, SHORTEST_FINDING),
    );
    /** @type {Span | null} */
    let baseline = null;
    if (finding.baseline_start && finding.baseline_end) {
      const [from, to] = spanOf({start: finding.baseline_start, end: finding.baseline_end});
      const until = Math.min(to, range[0]);
      baseline = [Math.max(from, until - Math.max(lengthOf(range), SHORTEST_BASELINE)), until];
      if (lengthOf(baseline) <= 0) baseline = null;
    }
    const runs = finding.unit === 'execs/s' || (finding.unit === 'cores' && finding.kind !== 'dip');
    /** @type {Measure[]} */
    const suited = runs
      ? ['cpu', 'wall']
      : finding.unit === 'threads'
        ? ['waits', 'wall']
        : ['wall', 'waits'];
    this.#sought = finding;
    choices.set({
      ...NO_FILTER,
      range,
      baseline,
      visible: choices.surroundings(hull(range, baseline ?? range)),
      view: suited.find((measure) => source.measures.includes(measure)) ?? choices.state.view,
      event: '',
      group: '',
      search: '',
      zoom: [],
      function: finding.function,
      binary: '',
    });
    choices.onChange();
  }

  /**
   * Once the range of a clicked finding has come, zooms into the call of its function that grew
   * most. Returns whether it did.
   * @param {Stacks} range
   * @param {Stacks | null} baseline
   */
  zoomIntoSought(range, baseline) {
    const finding = this.#sought;
    this.#sought = null;
    if (
      !finding ||
      finding.function !== range.state.function ||
      !overlaps(range.span, spanOf(finding))
    )
      return false;
    const group = programLabel(finding.process, finding.script);
    /** @type {Tally<string>} */
    const growth = new Tally();
    const busy = new Set();
    for (const side of baseline ? [range, baseline] : [range]) {
      const {sheet} = side;
      for (const entry of side.zoomedWithIdle.filter(
        (one) => sheet.taskOf(one).program === group,
      )) {
        const node =
          finding.function === '' || sheet.fromSummaries
            ? 0
            : sheet
                .pathTo(sheet.entryNode[entry])
                .find((step) => sheet.functionAt(step).name === finding.function);
        if (node === undefined) continue;
        const zoom = JSON.stringify(side.zoomOf({group, node}));
        if (side === range || growth.has(zoom))
          growth.add(zoom, (side === range ? 1 : -1) * side.rate(side.weights[entry]));
        if (side === range && !sheet.taskOf(entry).idle) busy.add(zoom);
      }
    }
    if (growth.size === 0) return false;
    const [zoom] = growth.heaviestFirst[0];
    this.choices.amend({zoom: JSON.parse(zoom), idle: range.state.idle || !busy.has(zoom)});
    return true;
  }

  draw() {
    const {choices, source} = this;
    const {visible} = choices;
    const shown = this.#known.filter((finding) => overlaps(spanOf(finding), visible));
    /** @type {(finding: FindingJson) => string} */
    const keyOf = (finding) => subjectOf(finding) + finding.start;
    refill(
      byId('findings'),
      shown.map((finding) =>
        keyedButton(
          keyOf(finding),
          {onclick: () => this.#select(finding)},
          element('b', {}, finding.kind),
          element(
            'time',
            {},
            formatSpan(spanOf(finding), 0) + (finding.ongoing ? ', ongoing' : ''),
          ),
          // Every second part was in backquotes.
          element(
            'p',
            {},
            ...finding.summary
              .split('`')
              .map((part, i) => (i % 2 === 1 ? element('code', {}, part) : part)),
          ),
        ),
      ),
    );
    byId('findings').ariaBusy = String(this.#asking > 0);
    const none =
      this.#asking > 0
        ? 'Looking for incidents…'
        : this.#failed
          ? ''
          : 'No incident was found in the visible time.';
    byId('findings-remark').textContent = `${shown.length > 0 ? '' : none} ${this.#remark}`.trim();

    /** @type {(key: string, className: string, span: Span, label: string, title: string, onclick: () => void) => HTMLElement[]} */
    const mark = (key, className, span, label, title, onclick) => {
      if (!overlaps(span, visible)) return [];
      const [left, right] = span.map((time) =>
        clamp((100 * (time - visible[0])) / lengthOf(visible), 0, 100),
      );
      const made = keyedButton(key, {className, onclick, title, ariaLabel: title}, label);
      made.style.cssText = `left: min(${left}%, 100% - 10px); width: ${right - left}%`;
      return [made];
    };
    refill(byId('marks'), [
      ...source.captures.flatMap((capture) => {
        const span = spanOf(capture);
        const title = `Capture ${capture.id}: ${capture.note || capture.reason || capture.trigger}`;
        return mark(capture.id, 'capture', span, 'capture', title, () =>
          choices.set({range: span, baseline: null, visible: choices.surroundings(span)}),
        );
      }),
      ...source.reboots.flatMap((time) =>
        mark(String(time), 'reboot', [time, time], '', 'A reboot', () => choices.scale(0.1, time)),
      ),
      // The shortest are drawn last, so that none is hidden.
      ...shown
        .toSorted((a, b) => lengthOf(spanOf(b)) - lengthOf(spanOf(a)))
        .filter(({kind}) => kind !== 'reboot')
        .flatMap((finding) =>
          mark(
            keyOf(finding),
            'finding',
            spanOf(finding),
            finding.kind,
            `${finding.kind}: ${finding.summary}`,
            () => this.#select(finding),
          ),
        ),
    ]);
  }
}
