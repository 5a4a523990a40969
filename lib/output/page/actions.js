// Keeping the selection as a capture, and downloading it.
import {byId, element} from './dom.js';
import {asSentence, formatClock, formatDate, hashOf} from './format.js';
import {describeFilter} from './selection.js';
import {filterOf} from './sources.js';

/** @import {Sheet} from './sheet.js' */
/** @import {ServedSource} from './sources.js' */
/** @import {Choices} from './state.js' */

/** @type {Record<string, string>} */
const FILE_ENDINGS = {
  PERF: '.data',
  PPROF: '.pb.gz',
  FOLDED: '.folded',
  HTML: '.html',
  BUNDLE: '.tar.zst',
};

export class Actions {
  #working = false;

  /**
   * @param {Choices} choices
   * @param {ServedSource} source
   * @param {() => void} onKept
   */
  constructor(choices, source, onKept) {
    this.choices = choices;
    this.source = source;
    byId('actions').hidden = false;
    byId('keep').hidden = !source.isLive;
    byId('keep').onclick = () => this.#run('Keeping…', () => this.#keep().finally(onKept));
    for (const button of byId('downloads').querySelectorAll('button')) {
      button.onclick = () => this.#run('Making the file…', () => this.#download(button.value));
    }
  }

  /**
   * @param {string} progress
   * @param {() => Promise<string>} work
   */
  async #run(progress, work) {
    if (this.#working) return;
    const outcome = byId('outcome');
    this.#working = true;
    Object.assign(outcome, {textContent: progress, className: '', ariaBusy: 'true'});
    try {
      outcome.textContent = await work();
    } catch (error) {
      Object.assign(outcome, {
        textContent: asSentence(/** @type {Error} */ (error).message),
        className: 'grew',
      });
    }
    this.#working = false;
    outcome.ariaBusy = 'false';
  }

  /** The range and the filter, as the API has them. */
  async #selection() {
    const {state, range} = this.choices;
    /** @type {Record<string, (string | number)[]>} */
    const filter = {};
    for (const [name, value] of Object.entries({
      units: state.unit,
      pods: state.pod,
      containers: state.container,
      pids: state.pid,
      tids: state.tid,
    })) {
      if (value) filter[name] = [value];
    }
    if (state.program !== '' && state.pid === 0)
      Object.assign(filter, await this.#filterOfProgram());
    const what = describeFilter(state);
    return {
      window: this.source.windowOf(range),
      filter,
      only: what && `, with only ${what}`,
    };
  }

  /** The API selects by name or by ID, so one script of an interpreter needs its IDs. */
  async #filterOfProgram() {
    const {
      state: {program, view, event, stacks},
      range,
    } = this.choices;
    /** @type {Sheet} */
    const sheet = await this.source.sheet({measure: view, span: range, event, stacks});
    const tasks = sheet.tasks.filter((task) => task.program === program);
    if (tasks.length === 0) throw new Error(`nothing in this range is of ${program}`);
    const {process} = tasks[0];
    const isShared = sheet.tasks.some(
      (task) => task.program !== program && [task.process, task.thread].includes(process),
    );
    // In a filter, * would stand for any text.
    if (process === program && !isShared && !/^\[unnamed]$|\*/.test(process))
      return {comms: [process]};
    if (sheet.fromSummaries)
      throw new Error(`to single out ${program}, select less or read all stacks`);
    return {pids: [...new Set(tasks.map(({pid}) => pid))]};
  }

  async #keep() {
    const {window, filter, only} = await this.#selection();
    // A second click gives the same capture.
    const key = `ui-${Date.parse(window.since)}-${hashOf(JSON.stringify([window, filter]))}`;
    /** @type {{capture: CaptureJson}} */
    const {capture} = await this.source.post('keep', {
      window,
      filter,
      note: 'kept from profctl ui',
      idempotency_key: key,
    });
    if (capture.error !== '') throw new Error(`capture ${capture.id} failed: ${capture.error}`);
    return `Kept as capture ${capture.id}${only}.`;
  }

  /** @param {string} format */
  async #download(format) {
    const {state, range} = this.choices;
    const {window, filter, only} = await this.#selection();
    const request = {
      window,
      filter: {...filter, ...filterOf(state.view, state.event)},
      format: 'FORMAT_' + format,
    };
    /** @type {{file: Blob, warnings: string[]}} */
    const {file, warnings} = await this.source.post('download', request);
    const href = URL.createObjectURL(file);
    const name = `profd-${formatDate(range[0])}-${formatClock(range[0]).replaceAll(':', '')}${FILE_ENDINGS[format]}`;
    element('a', {href, download: name}).click();
    setTimeout(() => URL.revokeObjectURL(href), 60e3);
    return [`Downloaded ${name}${only}`, ...warnings].map(asSentence).join(' ');
  }
}
