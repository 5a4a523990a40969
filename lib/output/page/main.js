// Starts the page, and after each step gets the sheets that the views need and draws them.
import {Actions} from './actions.js';
import {drawHeading, drawNotices, drawSelection} from './captions.js';
import {connectControls, drawControls, drawFilterLists, showsLanes} from './controls.js';
import {drawDetails, drawLines} from './details.js';
import {Comparison, whyIncomparable} from './diff.js';
import {afterPress, byId, hideTooltip} from './dom.js';
import {Findings} from './findings.js';
import {FlameGraph} from './flame.js';
import {asSentence} from './format.js';
import {Gestures} from './gestures.js';
import {Lanes} from './lanes.js';
import {Refusal, SavedSource, ServedSource} from './sources.js';
import {Stacks} from './stacks.js';
import {Choices} from './state.js';
import {drawChanges, drawHottest, drawNoTable} from './table.js';
import {Timeline} from './timeline.js';

/** @import {Sheet} from './sheet.js' */
/** @import {Source} from './sources.js' */

const POLL_PAUSE = 2000;
// Without a reason to hurry, only new captures and a lost daemon are looked for.
const POLLS_AT_REST = 3;
const MOST_RETRIES = 3;

/** @type {(ms: number) => Promise<void>} */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {unknown} error Null takes the message away. */
function showTrouble(error) {
  byId('trouble').hidden = error === null;
  if (!(error instanceof Error)) return;
  byId('trouble').textContent = asSentence(error.message) + ' This page keeps trying.';
}

class Page {
  #frame = 0;
  #generation = 0;
  #loading = false;
  #needsRetry = false;
  #refusals = 0;

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
    this.choices = new Choices(source, () => this.#schedule());
    this.timeline = new Timeline(this.choices, source);
    this.gestures = new Gestures(this.timeline, this.choices);
    this.findings = new Findings(this.choices, source);
    this.lanes = new Lanes(this.choices);
    this.flame = new FlameGraph(this.choices);
    connectControls(this.choices, source);
    window.addEventListener('resize', () => this.#schedule());
    window.addEventListener('scroll', hideTooltip, {capture: true});
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.#schedule());
    this.#refresh();
    this.findings.explainVisible();
    if (source instanceof ServedSource) {
      new Actions(this.choices, source, () => this.#readHeld(source));
      this.#poll(source);
    }
  }

  #schedule() {
    document.body.ariaBusy = 'true';
    this.#generation++;
    if (this.#frame === 0) this.#frame = requestAnimationFrame(() => this.#refresh());
  }

  async #refresh() {
    const {choices, source} = this;
    await afterPress();
    this.#frame = 0;
    this.#loading = true;
    const generation = this.#generation;
    if (choices.state.follow === 0) hideTooltip();
    drawControls(choices);
    this.timeline.draw();
    this.findings.draw();
    const load = () => this.#load(() => generation === this.#generation);
    const outcomes = await Promise.allSettled(
      source instanceof ServedSource ? source.supersede(choices.inGesture, load) : load(),
    );
    if (generation !== this.#generation) return;
    const errors = outcomes.flatMap((outcome) =>
      outcome.status === 'rejected' ? [outcome.reason] : [],
    );
    for (const error of errors) if (!(error instanceof Refusal)) reportError(error);
    // A refusal for lack of room may be this query's own fault, so it is not repeated for ever.
    this.#refusals = errors.some(({status}) => status === 429) ? this.#refusals + 1 : 0;
    const passing = errors.find(
      (error) => error.isLoss || (error.status === 429 && this.#refusals <= MOST_RETRIES),
    );
    this.#needsRetry = passing !== undefined;
    showTrouble(passing ?? null);
    this.#loading = false;
    if (!passing && source instanceof ServedSource && !this.gestures.dragging)
      this.findings.explainVisible();
    document.body.ariaBusy = 'false';
  }

  /**
   * Each view is drawn as soon as its own sheets have come.
   * @param {() => boolean} isCurrent
   * @returns {Promise<unknown>[]}
   */
  #load(isCurrent) {
    const {choices, source} = this;
    const {state, visible, range} = choices;
    const asked = {measure: state.view, event: state.event};
    /** @type {<T>(coming: Promise<T>, draw: (value: T) => void, fail: (why: string) => void) => Promise<void>} */
    const when = (coming, draw, fail) =>
      coming.finally(afterPress).then(
        (value) => void (isCurrent() && draw(value)),
        (error) => {
          if (isCurrent()) fail(asSentence(error.message));
          throw error;
        },
      );

    const parts = [
      when(
        source.sheet({...asked, span: visible}),
        (sheet) => {
          drawHeading(sheet, source, choices);
          this.timeline.show(sheet);
        },
        () => this.timeline.clear(),
      ),
    ];
    const ofRange = source.sheet({...asked, span: range, stacks: state.stacks});
    const ofBaseline =
      state.baseline && source.sheet({...asked, span: state.baseline, stacks: state.stacks});
    const drawn = when(
      Promise.all([ofRange, ofBaseline]),
      (sheets) => this.#drawStacks(...sheets),
      (why) => this.#drawNoStacks(why),
    );
    parts.push(drawn);
    if (state.function !== '') {
      const withLines = Promise.all([
        source.sheet({...asked, span: range, stacks: state.stacks, lines: true}),
        drawn,
      ]);
      parts.push(
        when(withLines, ([sheet]) => drawLines(new Stacks(sheet, range, state)), drawLines),
      );
    }
    if (showsLanes(state)) {
      const ofView = source.sheet({...asked, span: visible});
      // A recording may lack the clock that running and waiting together need.
      const ofThreads = source
        .sheet({measure: 'wall', span: visible})
        .catch((error) => (error.status === 400 ? ofView : Promise.reject(error)));
      parts.push(
        when(
          ofThreads,
          (sheet) => this.gestures.dragging || this.lanes.draw(sheet),
          (why) => this.lanes.say(why),
        ),
      );
    }
    return parts;
  }

  /**
   * @param {Sheet} ofRange
   * @param {Sheet | null} ofBaseline
   */
  #drawStacks(ofRange, ofBaseline) {
    const {choices, source} = this;
    const {state} = choices;
    const stacks = new Stacks(ofRange, choices.range, state);
    // The rest takes too long for each move of a drag.
    if (this.gestures.dragging) {
      if (state.baseline) return;
      drawSelection(stacks, null, '');
      return this.flame.show(stacks, null);
    }
    const baseline = ofBaseline && state.baseline && new Stacks(ofBaseline, state.baseline, state);
    if (this.findings.zoomIntoSought(stacks, baseline)) return;
    const incomparable = baseline ? whyIncomparable(baseline, stacks) : '';
    const comparison = baseline && !incomparable ? new Comparison(baseline, stacks) : null;
    drawSelection(stacks, comparison, incomparable);
    drawNotices(stacks, baseline, source, choices);
    drawFilterLists(stacks, source instanceof ServedSource);
    this.flame.show(stacks, comparison);
    drawDetails(stacks, choices);
    if (comparison) drawChanges(comparison, choices);
    else if (incomparable) drawNoTable(incomparable);
    else drawHottest(stacks, choices);
  }

  /**
   * What was drawn before is of another choice, and must not pass for this one.
   * @param {string} why
   */
  #drawNoStacks(why) {
    for (const id of ['selection', 'matches', 'notices']) byId(id).replaceChildren();
    byId('empty').textContent = why;
    this.flame.show(null, null);
    drawDetails(null, this.choices);
    drawNoTable('No functions');
  }

  /** @param {ServedSource} source */
  async #readHeld(source) {
    const heldUntil = source.held[1];
    try {
      await source.readHeld();
    } catch (error) {
      this.#needsRetry = true;
      return showTrouble(error);
    }
    await afterPress();
    this.findings.draw();
    drawControls(this.choices);
    // The live view reaches beyond what was held, and so may one that was opened with --around.
    if (this.#needsRetry || (source.isLive && this.choices.visible[1] > heldUntil))
      this.#schedule();
    else this.findings.explainVisible();
  }

  /** @param {ServedSource} source */
  async #poll(source) {
    for (let polls = 1; ; polls++) {
      await pause(POLL_PAUSE);
      const due =
        this.#needsRetry ||
        this.choices.state.follow > 0 ||
        (source.isLive && polls % POLLS_AT_REST === 0);
      if (due && !document.hidden && !this.#loading && !this.gestures.dragging)
        await this.#readHeld(source);
    }
  }
}

async function start() {
  if (document.getElementById('about-data')) return new Page(new SavedSource());
  const source = new ServedSource();
  for (;;) {
    try {
      await source.readHeld();
      break;
    } catch (error) {
      showTrouble(error);
      await pause(POLL_PAUSE);
    }
  }
  return new Page(source);
}

document.body.ariaBusy = 'true';
start();
