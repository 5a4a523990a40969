// What changed between the baseline and the range. A saved page has no profctl to ask, so this
// follows lib/query/diff.cc step by step, and a test holds the two to the same answers.
import {burstiness, evidence, evidenceThreshold} from './noise.js';
import {Tally} from './stacks.js';

/** @import {Frame} from './sheet.js' */
/** @import {Stacks} from './stacks.js' */

const FALSE_ALARM_RATE = 0.01;
const ABOUT_AS_WELL = 0.85;
const LEAST_SHARE_OF_TOTAL = 0.01;
const LEAST_CORES = 0.05;
const LEAST_CALLEE_SHARE = 0.1;
const FEWEST_SAMPLES = 8;
const MOST_SUSPECTS_A_PROCESS = 200;
const BATCHES = 10;

/** @typedef {{weights: number[], samples: number}} Amount By side: the baseline, and the range. */
/** @typedef {{side: number, site: number, weight: number, samples: number, entries: number[]}} Stack */
/** @typedef {Amount & {id: number, self: boolean, depthSum: number, allSamples: number, cleared: boolean}} Suspect */
/**
 * @typedef {object} Change
 * @property {string} program
 * @property {string} reason
 * @property {Frame | null} frame Null if it is spread over the process.
 * @property {boolean} withCallees
 * @property {string} hottestCallee
 * @property {boolean} isRest Other changes have taken a part of it.
 * @property {number} was
 * @property {number} is
 */

const WHOLE_PROCESS = -1;

/**
 * Why the two cannot be compared; empty if they can.
 * @param {Stacks} baseline
 * @param {Stacks} range
 */
export function whyIncomparable(baseline, range) {
  for (const [name, {sheet, slices, recordedSeconds}] of Object.entries({baseline, range})) {
    if (recordedSeconds === 0)
      return `Nothing was recorded in the ${name}, so there is nothing to compare.`;
    if (sheet.fromSummaries)
      return `The ${name} is too long to compare without reading all its stacks.`;
    const [begin, end] = slices.map((slice) => sheet.timeOf(slice));
    if (
      sheet.measure === 'wall' &&
      sheet.holes.some(({cause, span}) => cause === 'no_waits' && span[0] < end && span[1] > begin)
    ) {
      return `The ${name} lacks waits, so running and waiting cannot be compared together.`;
    }
  }
  if (baseline.sheet.event !== range.sheet.event)
    return 'The baseline and the range are of different events.';
  const shared =
    Math.min(baseline.span[1], range.span[1]) - Math.max(baseline.span[0], range.span[0]);
  const shorter = Math.min(...[baseline, range].map(({span}) => span[1] - span[0]));
  // A pointer is not exact, so neighbours may touch.
  return shared > shorter / 10 ? 'The baseline overlaps the range. Move one of them.' : '';
}

/**
 * Its slices in parts of about equal recorded time, each with the weights of the entries.
 * @param {Stacks} side
 */
function batchesOf({sheet, slices: [from, to], recordedSeconds}) {
  /** @type {Span[]} */
  const parts = [];
  for (let slice = from; slice < to; slice++) {
    const own = sheet.recordedSeconds([slice, slice + 1]);
    const index = Math.floor(
      ((sheet.recordedSeconds([from, slice]) + own / 2) / recordedSeconds) * BATCHES,
    );
    if (own > 0) (parts[Math.min(index, BATCHES - 1)] ??= [slice, slice])[1] = slice + 1;
  }
  return parts
    .filter(Boolean)
    .map((part) => ({seconds: sheet.recordedSeconds(part), weights: sheet.sumEntries(part)}));
}

export class Comparison {
  /** @type {ReturnType<typeof batchesOf>[]} */
  #batches = [];
  /** @type {Frame[]} By ID, which a function has in both sheets. */
  #frames = [];
  /** @type {number[]} By ID: the last stack that had it. */
  #lastVisit = [];
  #visit = 0;

  /**
   * Of what is zoomed into. Both have some recorded time.
   * @param {Stacks} baseline
   * @param {Stacks} range
   */
  constructor(baseline, range) {
    this.sides = [baseline, range];
    /** @type {Map<string, number>} */
    const known = new Map();
    this.ids = this.sides.map(({sheet}) =>
      sheet.functions.map((frame) => {
        const key = frame.name + '\n' + frame.binary;
        const id = known.get(key) ?? this.#frames.push(frame) - 1;
        known.set(key, id);
        return id;
      }),
    );
    const programs = this.#groupStacks();
    const all = programs.flatMap(({stacks}) => stacks);
    const wholes = [0, 1].map((side) => amountOf(all.filter((stack) => stack.side === side)));
    this.resolution = Math.max(baseline.sheet.resolution, range.sheet.resolution);
    /** The weight of one independent sample. */
    this.drawWeights = wholes.map(
      ({weights, samples}, side) =>
        (samples > 0 ? weights[side] / samples : range.sheet.sampleWeight) * this.resolution,
    );
    const leastShare =
      LEAST_SHARE_OF_TOTAL *
      Math.max(...wholes.map(({weights}, side) => this.sides[side].rate(weights[side])));
    this.leastDelta = range.sheet.clock ? Math.min(leastShare, LEAST_CORES) : leastShare;

    const suspects = programs.map(({stacks}) => this.#listSuspects(stacks));
    const tests = suspects
      .flatMap((own) => [...own.values()])
      .filter(({samples}) => samples >= FEWEST_SAMPLES).length;
    this.threshold = evidenceThreshold(FALSE_ALARM_RATE, tests);
    /** @type {Change[]} The largest growth first. */
    this.changes = programs
      .flatMap(({program, reason, stacks}, i) =>
        this.#explain(stacks, suspects[i]).map((change) => ({program, reason, ...change})),
      )
      .sort((a, b) => b.is - b.was - (a.is - a.was));
  }

  /**
   * Whether two weights differ by more than noise, by the same measure as the changes.
   * @param {number[]} weights
   */
  differ(weights) {
    const samples = this.#draws(weights) * this.resolution;
    return this.changes.length > 0 && this.#strength({weights, samples}) >= this.threshold;
  }

  /** Each reason of a program is compared apart. Stacks end at their sites. */
  #groupStacks() {
    const entries = this.sides.map((side) => side.zoomedWithIdle);
    // An older profd recorded no users and no scripts, and a script is then no change.
    const hasScripts = this.sides.every(
      ({sheet}, side) =>
        entries[side].length === 0 ||
        sheet.tasks.some((task) => task.user !== '' || task.program !== task.process),
    );
    /** @type {Map<string, {program: string, reason: string, stacks: Map<number, Stack>}>} */
    const programs = new Map();
    this.sides.forEach(({sheet, slices, weights}, side) => {
      const samples = sheet.sumEntries(slices, sheet.cellSamples);
      for (const entry of entries[side]) {
        const task = sheet.taskOf(entry);
        const program = hasScripts ? task.program : task.process;
        const key = task.reason + '\n' + program;
        const own = programs.get(key) ?? {program, reason: task.reason, stacks: new Map()};
        programs.set(key, own);
        const site = sheet.entrySite[entry];
        const stack = own.stacks.get(2 * site + side) ?? {
          side,
          site,
          weight: 0,
          samples: 0,
          entries: [],
        };
        own.stacks.set(2 * site + side, stack);
        stack.weight += weights[entry];
        stack.samples += samples[entry];
        stack.entries.push(entry);
      }
    });
    return [...programs.values()].map((own) => ({...own, stacks: [...own.stacks.values()]}));
  }

  /**
   * The IDs of its functions, outermost first.
   * @param {Stack} stack
   */
  #idsOf({side, site}) {
    const {sheet} = this.sides[side];
    return sheet.pathTo(site).map((node) => this.ids[side][sheet.nodeFunction[node]]);
  }

  /** @param {Stack[]} stacks */
  #listSuspects(stacks) {
    /** @type {Map<number, Suspect>} */
    const suspects = new Map();
    for (const stack of stacks) this.#charge(suspects, stack, 1);
    return suspects;
  }

  /**
   * Adds the stack to each suspect that it belongs to, or with -1 takes it back.
   * @param {Map<number, Suspect>} suspects
   * @param {Stack} stack
   * @param {number} sign
   */
  #charge(suspects, stack, sign) {
    /** @type {(id: number, self: boolean, depth: number) => void} */
    const charge = (id, self, depth) => {
      const key = 2 * id + Number(self);
      const suspect = suspects.get(key) ?? {
        id,
        self,
        weights: [0, 0],
        samples: 0,
        depthSum: 0,
        allSamples: 0,
        cleared: false,
      };
      suspects.set(key, suspect);
      suspect.weights[stack.side] += sign * stack.weight;
      suspect.samples += sign * stack.samples;
      suspect.depthSum += sign * depth * stack.samples;
      if (sign > 0) suspect.allSamples += stack.samples;
    };
    charge(WHOLE_PROCESS, false, 0);
    const ids = this.#idsOf(stack);
    this.#visit++;
    for (let depth = ids.length; depth > 0; depth--) {
      const id = ids[depth - 1];
      if (this.#lastVisit[id] === this.#visit) continue;
      this.#lastVisit[id] = this.#visit;
      charge(id, false, depth);
      if (depth === ids.length) charge(id, true, depth);
    }
  }

  /**
   * Takes the set of stacks with the strongest evidence, removes it, and looks again at the rest.
   * @param {Stack[]} stacks
   * @param {Map<number, Suspect>} suspects
   */
  #explain(stacks, suspects) {
    const changes = [];
    for (let tried = 0; tried < MOST_SUSPECTS_A_PROCESS; tried++) {
      const suspect = this.#choose([...suspects.values()]);
      if (!suspect) break;
      const own = new Set(
        stacks.filter(
          (stack) =>
            suspect.id === WHOLE_PROCESS ||
            this.#idsOf(stack)
              .slice(suspect.self ? -1 : 0)
              .includes(suspect.id),
        ),
      );
      if (this.#strength(suspect) < this.threshold * this.#burstiness(suspect, [...own])) {
        // A chain of callers has the same samples, and need not be tried one by one.
        for (const twin of suspects.values()) {
          twin.cleared ||= twin.weights.every(
            (weight, side) => Math.abs(weight - suspect.weights[side]) < 0.5,
          );
        }
        continue;
      }
      changes.push(this.#describe(suspect, [...own]));
      for (const stack of own) this.#charge(suspects, stack, -1);
      stacks = stacks.filter((stack) => !own.has(stack));
    }
    return changes;
  }

  /**
   * Of those that explain the change about as well as the best, the innermost.
   * @param {Suspect[]} suspects
   */
  #choose(suspects) {
    const strong = suspects
      .map((suspect) => ({
        suspect,
        strength: suspect.cleared ? 0 : this.#strength(suspect),
        depth: Math.round(suspect.depthSum / suspect.samples),
        name: this.#frames[suspect.id]?.name ?? '',
      }))
      .filter(({strength}) => strength >= this.threshold);
    const best = strong.reduce((most, {strength}) => Math.max(most, strength), 0);
    return strong
      .filter(({strength}) => strength >= ABOUT_AS_WELL * best)
      .sort(
        (a, b) =>
          b.depth - a.depth ||
          Math.round(b.strength) - Math.round(a.strength) ||
          (a.name < b.name ? 1 : -1),
      )
      .at(0)?.suspect;
  }

  /**
   * @param {Suspect} suspect
   * @param {Stack[]} stacks
   */
  #describe(suspect, stacks) {
    const [was, is] = suspect.weights.map((weight, side) =>
      this.sides[side].rate(Math.max(weight, 0)),
    );
    /** @type {Tally<number>} */
    const callees = new Tally();
    for (const stack of stacks) {
      const leaf = this.#idsOf(stack).at(-1) ?? WHOLE_PROCESS;
      if (leaf !== suspect.id)
        callees.add(leaf, this.#delta(amountOf([stack]).weights) / (is - was));
    }
    const [hottest, share] = callees.heaviestFirst[0] ?? [0, 0];
    return {
      frame: this.#frames[suspect.id] ?? null,
      withCallees: callees.size > 0,
      hottestCallee: share >= LEAST_CALLEE_SHARE ? this.#frames[hottest].name : '',
      isRest: suspect.allSamples - suspect.samples > 0.5,
      was,
      is,
    };
  }

  /** @param {number[]} weights */
  #delta(weights) {
    return this.sides[1].rate(weights[1]) - this.sides[0].rate(weights[0]);
  }

  /** @param {number[]} weights */
  #draws(weights) {
    return weights[0] / this.drawWeights[0] + weights[1] / this.drawWeights[1];
  }

  /**
   * Samples of unusually long periods are fewer than their weight suggests, and prove less.
   * @param {Amount} amount
   */
  #overcount({weights, samples}) {
    return Math.max((this.#draws(weights) * this.resolution) / samples, 1);
  }

  /**
   * @param {number} weight
   * @param {number} seconds
   * @param {number} side
   */
  #observe(weight, seconds, side) {
    return {samples: weight / this.drawWeights[side], exposure: seconds / this.drawWeights[side]};
  }

  /**
   * The size of the evidence for a change, or 0 if the change is too small to matter.
   * @param {Amount} amount
   */
  #strength(amount) {
    if (amount.samples < FEWEST_SAMPLES || Math.abs(this.#delta(amount.weights)) < this.leastDelta)
      return 0;
    const [before, after] = amount.weights.map((weight, side) =>
      this.#observe(weight, this.sides[side].recordedSeconds, side),
    );
    return evidence(before, after) / this.#overcount(amount);
  }

  /**
   * Bursts are judged on the quieter side. On the other they may be the very change.
   * @param {Amount} amount
   * @param {Stack[]} stacks
   */
  #burstiness(amount, stacks) {
    const side = this.#delta(amount.weights) > 0 ? 0 : 1;
    const entries = stacks.flatMap((stack) => (stack.side === side ? stack.entries : []));
    const batches = (this.#batches[side] ??= batchesOf(this.sides[side])).map(
      ({seconds, weights}) =>
        this.#observe(
          entries.reduce((sum, entry) => sum + weights[entry], 0),
          seconds,
          side,
        ),
    );
    return Math.max(burstiness(batches) / this.#overcount(amount), 1);
  }
}

/**
 * @param {Stack[]} stacks
 * @returns {Amount}
 */
function amountOf(stacks) {
  const amount = {weights: [0, 0], samples: 0};
  for (const {side, weight, samples} of stacks) {
    amount.weights[side] += weight;
    amount.samples += samples;
  }
  return amount;
}
