// Where sheets and findings come from: the saved file itself, or the server of `profctl ui`.
import {byId} from './dom.js';
import {parseTime, spanOf} from './format.js';
import {Sheet} from './sheet.js';

/** @type {Measure[]} */
const MEASURES = ['cpu', 'waits', 'wall'];
const SHEETS_KEPT = 6;
// A gesture makes many views a second, and only the last is worth asking for.
const GESTURE_PAUSE = 150;

/** @typedef {{measure: Measure, span: Span, event?: string, lines?: boolean, stacks?: boolean}} SheetRequest */
/** @typedef {SavedSource | ServedSource} Source */

/** @type {(name: string) => any} */
const embedded = (name) => JSON.parse(byId(name + '-data').textContent ?? '');

export class SavedSource {
  /** @type {Partial<Record<Measure, Sheet>>} */
  #sheets = {};
  /** @type {number[]} */
  reboots = [];
  /** @type {CaptureJson[]} */
  captures = [];
  isLive = false;

  constructor() {
    /** @type {AboutJson} */
    this.about = embedded('about');
    this.opening = this.about.opening;
    this.absent = this.about.absent;
    this.measures = MEASURES.filter((measure) => !(measure in this.absent));
    this.facts = this.about.facts;
    this.filter = this.about.filter;
    const {begin, end} = this.#sheet(this.opening);
    /** @type {Span} */
    this.held = [Math.floor(begin), Math.ceil(end)];
  }

  /** @param {Measure} measure */
  #sheet(measure) {
    return (this.#sheets[measure] ??= new Sheet(measure, embedded(measure)));
  }

  /** @param {SheetRequest} request */
  async sheet({measure}) {
    if (measure in this.absent) throw new Refusal(this.absent[measure] ?? '', 400);
    return this.#sheet(measure);
  }

  /** @returns {Promise<ExplainJson>} */
  async explain() {
    if (this.about.unexplained !== '') throw new Refusal(this.about.unexplained, 500);
    return {findings: this.about.findings, findings_omitted: 0, warnings: []};
  }
}

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status Of HTTP, or 0 if there was no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
    /** Whether profctl or the daemon is out of reach. */
    this.isLoss = status === 0 || status === 503;
  }
}

/** @type {(measure: Measure, event?: string) => object} */
export const filterOf = (measure, event) =>
  measure !== 'cpu'
    ? {measure: 'MEASURE_' + measure.toUpperCase()}
    : event
      ? {events: [event]}
      : {};

/** @param {Response} response */
async function fileOf(response) {
  const warnings = response.headers.get('Profd-Warnings')?.split(',').filter(Boolean) ?? [];
  return {file: await response.blob(), warnings: warnings.map(decodeURIComponent)};
}

export class ServedSource {
  /** @type {Map<string, {answer: Promise<Sheet>, asking: AbortController | null, wanted: boolean}>} */
  #sheets = new Map();
  #pause = 0;
  /** @type {Measure} */
  opening = 'cpu';
  measures = MEASURES;
  /** @type {Partial<Record<Measure, string>>} */
  absent = {};
  /** @type {string[]} */
  facts = [];
  filter = '';
  /** @type {Span} */
  held = [0, 1];
  /** @type {number[]} */
  reboots = [];
  /** @type {CaptureJson[]} */
  captures = [];
  isLive = false;

  /**
   * @param {string} route
   * @param {object} request
   * @param {AbortSignal} [signal]
   */
  async post(route, request, signal) {
    const headers = {Authorization: 'Bearer ' + new URLSearchParams(location.search).get('token')};
    let status = 0;
    let message =
      'profctl ui does not answer; if it has ended, start it again and open the new address';
    try {
      const response = await fetch('/api/' + route, {
        method: 'POST',
        headers,
        body: JSON.stringify(request),
        signal,
      });
      if (response.ok) return await (route === 'download' ? fileOf(response) : response.json());
      [status, message] = [response.status, (await response.text()).trim()];
    } catch {
      signal?.throwIfAborted();
    }
    throw new Refusal(message, status);
  }

  /**
   * As far as it is held, since the daemon would wait for the rest.
   * @param {Span} span
   */
  windowOf([begin, end]) {
    const [since, until] = [begin, Math.min(end, this.held[1])].map((time) =>
      new Date(time).toISOString(),
    );
    return {since, until};
  }

  async readHeld() {
    /** @type {HeldJson} */
    const held = await this.post('held', {});
    const [begin, end] = spanOf(held);
    this.isLive = held.kept_as === '';
    // A window that ends in the future would wait for it.
    this.held = [Math.floor(begin), this.isLive ? Math.floor(end) : Math.ceil(end)];
    this.facts = this.isLive ? [] : [held.kept_as];
    this.reboots = held.reboots.map(parseTime);
    this.captures = held.captures;
  }

  /**
   * Cancels what is still being asked for, unless `ask` wants that too.
   * @template T
   * @param {boolean} inGesture
   * @param {() => T} ask
   */
  supersede(inGesture, ask) {
    this.#pause = inGesture ? GESTURE_PAUSE : 0;
    for (const entry of this.#sheets.values()) entry.wanted = false;
    const asked = ask();
    for (const [key, {asking, wanted}] of this.#sheets) {
      if (wanted || (!asking && this.#sheets.size <= SHEETS_KEPT)) continue;
      asking?.abort();
      this.#sheets.delete(key);
    }
    return asked;
  }

  /** @param {SheetRequest} request */
  sheet({measure, span, event, lines = false, stacks = false}) {
    if (span[0] >= this.held[1])
      return Promise.resolve(Sheet.blank(measure, span, 'not_recording'));
    const request = {
      window: this.windowOf(span),
      filter: filterOf(measure, event),
      lines,
      all_stacks: stacks,
    };
    const key = JSON.stringify(request);
    let entry = this.#sheets.get(key);
    if (!entry) {
      const asking = new AbortController();
      const made = {
        answer: this.#fetchSheet(measure, span, request, asking.signal),
        asking,
        wanted: true,
      };
      made.answer.then(
        () => Object.assign(made, {asking: null}),
        () => this.#sheets.get(key) === made && this.#sheets.delete(key),
      );
      entry = made;
    }
    // The map's order is that of use.
    this.#sheets.delete(key);
    this.#sheets.set(key, entry);
    entry.wanted = true;
    return entry.answer;
  }

  /**
   * @param {Measure} measure
   * @param {Span} span
   * @param {object} request
   * @param {AbortSignal} signal
   */
  async #fetchSheet(measure, span, request, signal) {
    if (this.#pause > 0) await new Promise((resolve) => setTimeout(resolve, this.#pause));
    try {
      /** @type {SheetJson} */
      const json = await this.post('browse', request, signal);
      if (measure === 'cpu' && json.event === 'off-cpu')
        throw new Refusal('this was kept with --reason, so it has no CPU samples', 400);
      return new Sheet(measure, json);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404)
        return Sheet.blank(measure, span, 'not_recording');
      throw error;
    }
  }

  /**
   * @param {Span} span
   * @param {AbortSignal} signal
   * @returns {Promise<ExplainJson>}
   */
  async explain(span, signal) {
    const nothing = {findings: [], findings_omitted: 0, warnings: []};
    if (span[0] >= this.held[1]) return nothing;
    try {
      return await this.post('explain', {window: this.windowOf(span)}, signal);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return nothing;
      throw error;
    }
  }
}
