// The flame graph, callers on top. Only the boxes that are wide enough to see are visited.
import {REASON_COLORS, frameColor, groupColor, kindColor} from './colors.js';
import {byId, canvasById, hideTooltip, prepareCanvas, showTooltip, themeValue} from './dom.js';
import {formatNumber, formatPercent, formatSigned} from './format.js';
import {isSelected, parseSearch} from './selection.js';
import {NO_FUNCTION} from './state.js';

/** @import {Comparison} from './diff.js' */
/** @import {Box, Stacks} from './stacks.js' */
/** @import {Choices} from './state.js' */

/**
 * A box with its place, and the same box in the baseline if that has it.
 * @typedef {Box & {x: number, width: number, level: number, faded: boolean, was?: Box}} Placed
 */

const BOX_HEIGHT = 20;
const NARROWEST_BOX = 0.6;
const MOST_LEVELS = 600;
const MOST_CALLERS_SHOWN = 40;

export class FlameGraph {
  canvas = canvasById('flame');
  /** @type {Placed[][]} */
  #levels = [];
  /** @type {Stacks | null} */
  #stacks = null;
  /** @type {Comparison | null} */
  #comparison = null;
  /** @type {Placed | undefined} Where the keyboard is. */
  #cursor;

  /** @param {Choices} choices */
  constructor(choices) {
    this.choices = choices;
    const {canvas} = this;
    canvas.addEventListener('pointermove', (event) => {
      const box = this.#boxAt(event);
      canvas.style.cursor = box ? 'pointer' : '';
      showTooltip(event, box ? this.#describe(box) : []);
    });
    canvas.addEventListener('pointerleave', hideTooltip);
    canvas.addEventListener('click', (event) => this.#choose(this.#boxAt(event)));
    canvas.addEventListener('keydown', (event) => this.#key(event));
    canvas.addEventListener('focus', () => this.#paint());
    canvas.addEventListener('blur', () => this.#paint());
  }

  /**
   * @param {Stacks | null} stacks
   * @param {Comparison | null} comparison
   */
  show(stacks, comparison) {
    const cursor = this.#cursor && JSON.stringify(this.#stacks?.zoomOf(this.#cursor));
    const hash = this.#cursor && this.#stacks?.hashOf(this.#cursor);
    this.#stacks = stacks;
    this.#comparison = comparison;
    const width = this.canvas.clientWidth;
    this.#levels = stacks ? this.#layOut(stacks, width) : [];
    this.canvas.style.height = this.#levels.length * BOX_HEIGHT + 'px';
    // The new height may have brought or removed a scroll bar.
    if (stacks && this.canvas.clientWidth !== width)
      this.#levels = this.#layOut(stacks, this.canvas.clientWidth);
    const boxes = this.#levels.flat();
    this.#cursor =
      boxes.find(
        (box) => stacks?.hashOf(box) === hash && JSON.stringify(stacks?.zoomOf(box)) === cursor,
      ) ?? boxes.find(({faded}) => !faded);
    this.#paint();
  }

  /**
   * @param {Stacks} stacks
   * @param {number} width
   */
  #layOut(stacks, width) {
    const baseline = this.#comparison?.sides[0];
    const last = stacks.zoomPath.length - 1;
    /** @type {Placed[][]} */
    const levels = stacks.zoomPath
      .map((box, i) => ({
        ...box,
        x: 0,
        width,
        faded: i < last || stacks.zoomed.length === 0,
        was: baseline?.zoomPath[i],
      }))
      .filter((_, i) => i < 2 || i > last - MOST_CALLERS_SHOWN)
      .map((box, level) => [{...box, level}]);
    const scale = width / stacks.weightOf(stacks.zoomPath[last]);
    while (stacks.zoomed.length > 0 && levels.length < MOST_LEVELS) {
      const level = [];
      for (const caller of levels[levels.length - 1]) {
        const earlier = new Map(
          caller.was && baseline?.calleesOf(caller.was).map((box) => [baseline.hashOf(box), box]),
        );
        let {x} = caller;
        for (const box of stacks.calleesOf(caller)) {
          const size = stacks.weightOf(box) * scale;
          if (size >= NARROWEST_BOX)
            level.push({
              ...box,
              x,
              width: size,
              level: levels.length,
              faded: false,
              was: earlier.get(stacks.hashOf(box)),
            });
          x += size;
        }
      }
      if (level.length === 0) break;
      levels.push(level);
    }
    return levels;
  }

  /** @param {Box} box */
  #frameOf({node}) {
    return node > 0 ? this.#stacks?.sheet.functionAt(node) : undefined;
  }

  /** @param {Box} box */
  #nameOf(box) {
    return this.#frameOf(box)?.name ?? box.group ?? 'all';
  }

  /** @param {Placed} box */
  #changeOf(box) {
    if (!this.#comparison) return null;
    const [baseline, range] = this.#comparison.sides;
    const weights = [box.was ? baseline.weightOf(box.was) : 0, range.weightOf(box)];
    const [was, is] = [baseline.rate(weights[0]), range.rate(weights[1])];
    return {was, is, significant: this.#comparison.differ(weights)};
  }

  /**
   * @param {Placed} box
   * @param {Record<string, string>} theme
   * @param {ReturnType<typeof parseSearch>} search
   * @returns {[color: string, opacity: number][]}
   */
  #layersOf(box, theme, search) {
    const frame = this.#frameOf(box);
    if (
      box.group !== null &&
      (search?.test(this.#nameOf(box)) || (frame && search?.test(frame.binary)))
    )
      return [[theme.match, 0.6]];
    const change = this.#changeOf(box);
    if (change) {
      const {was, is, significant} = change;
      const strength = significant ? 0.15 + (0.55 * Math.abs(is - was)) / Math.max(was, is) : 0;
      return [
        [theme.neutral, 1],
        [is > was ? theme.grew : theme.shrank, strength],
      ];
    }
    const opacity = search ? 0.45 : 1;
    if (frame?.kind === 'reason')
      return [[REASON_COLORS[frame.name.slice(1, -1)] ?? theme.neutral, 0.85 * opacity]];
    if (frame && !this.#stacks?.sheet.fromSummaries)
      return [[frameColor(frame, Number(theme['box-light'])), opacity]];
    return [
      frame || box.group === null ? [theme.neutral, 1] : [groupColor(box.group), 0.6 * opacity],
    ];
  }

  #paint() {
    const {context} = prepareCanvas(this.canvas, this.#levels.length * BOX_HEIGHT);
    if (!this.#stacks) return;
    const {state} = this.#stacks;
    const theme = Object.fromEntries(
      ['text', 'match', 'neutral', 'grew', 'shrank', 'accent', 'box-light'].map((name) => [
        name,
        themeValue(name),
      ]),
    );
    const search = parseSearch(state.search);
    context.font = '11.5px ui-monospace, Menlo, Consolas, monospace';
    const letterWidth = context.measureText('m').width;
    /** @type {(box: Placed, color: string) => void} */
    const outline = ({x, level, width}, color) => {
      context.strokeStyle = color;
      context.lineWidth = 2;
      context.strokeRect(x + 1, level * BOX_HEIGHT + 1, Math.max(width - 3, 0), BOX_HEIGHT - 3);
    };
    for (const box of this.#levels.flat()) {
      const [y, width] = [box.level * BOX_HEIGHT, box.width - (box.width > 3 ? 1 : 0)];
      for (const [color, opacity] of this.#layersOf(box, theme, search)) {
        context.fillStyle = color;
        context.globalAlpha = opacity * (box.faded ? 0.5 : 1);
        context.fillRect(box.x, y, width, BOX_HEIGHT - 1);
      }
      context.globalAlpha = 1;
      const frame = this.#frameOf(box);
      // The box's own colour tells the change, so a stripe tells whose code it is.
      if (frame && frame.kind !== 'reason' && this.#comparison && width > 12) {
        context.fillStyle = kindColor(frame.kind);
        context.fillRect(box.x, y, 4, BOX_HEIGHT - 1);
      }
      if (frame && isSelected(frame, state)) outline(box, theme.match);
      const room = Math.floor((box.width - 10) / letterWidth);
      if (room < 3) continue;
      const name = this.#nameOf(box);
      context.fillStyle = theme.text;
      context.fillText(
        name.length > room ? name.slice(0, room - 1) + '…' : name,
        box.x + 6,
        y + BOX_HEIGHT / 2,
        box.width - 8,
      );
    }
    const cursor = this.canvas.matches(':focus-visible') && this.#cursor;
    if (cursor) outline(cursor, theme.text);
    byId('flame-cursor').textContent = cursor ? this.#describe(cursor).join(' · ') : '';
  }

  /** @param {MouseEvent} event */
  #boxAt({offsetX, offsetY}) {
    return this.#levels[Math.floor(offsetY / BOX_HEIGHT)]?.find(
      ({x, width}) => offsetX >= x && offsetX < x + width,
    );
  }

  /** @param {Placed | undefined} box */
  #choose(box) {
    if (!box || !this.#stacks) return;
    const frame = this.#frameOf(box);
    this.#cursor = box;
    this.choices.set({
      zoom: this.#stacks.zoomOf(box),
      ...(frame ? {function: frame.name, binary: frame.binary} : NO_FUNCTION),
    });
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const cursor = this.#cursor;
    if (!cursor || event.altKey || event.ctrlKey || event.metaKey) return;
    const level = this.#levels[cursor.level];
    /** @type {(outer: Box, inner: Box) => boolean} */
    const holds = (outer, inner) => outer.low <= inner.low && inner.high <= outer.high;
    /** @type {Record<string, () => Placed | undefined>} */
    const moves = {
      ArrowLeft: () => level[level.indexOf(cursor) - 1],
      ArrowRight: () => level[level.indexOf(cursor) + 1],
      ArrowUp: () => this.#levels[cursor.level - 1]?.find((box) => holds(box, cursor)),
      ArrowDown: () =>
        this.#levels[cursor.level + 1]
          ?.filter((box) => holds(cursor, box))
          .sort((a, b) => b.width - a.width)[0],
    };
    if (event.key === 'Enter' || event.key === ' ') this.#choose(cursor);
    else if (event.key in moves) this.#cursor = moves[event.key]() ?? cursor;
    else return;
    event.preventDefault();
    const scroller = byId('flame-scroll');
    const y = (this.#cursor?.level ?? 0) * BOX_HEIGHT;
    scroller.scrollTop = Math.min(
      Math.max(scroller.scrollTop, y + BOX_HEIGHT - scroller.clientHeight),
      y,
    );
    this.#paint();
  }

  /** @param {Placed} box */
  #describe(box) {
    const stacks = this.#stacks;
    if (!stacks) return [];
    const {sheet} = stacks;
    /** @type {(weight: number) => string} */
    const amount = (weight) =>
      `${formatNumber(stacks.rate(weight))} ${sheet.unit} · ${formatPercent(weight, stacks.weightOf(stacks.root))} · ${sheet.describeWeight(weight)}`;
    const lines = [this.#nameOf(box).slice(0, 1000)];
    const frame = this.#frameOf(box);
    if (frame && frame.kind !== 'reason' && !sheet.fromSummaries) {
      const self = stacks.sumOf(
        stacks.entriesOf(box).filter((entry) => sheet.entrySite[entry] === box.node),
      );
      lines.push(
        `${frame.kind}: ${frame.binary}`,
        'Total: ' + amount(stacks.weightOf(box)),
        'Self: ' + amount(self),
      );
    } else {
      lines.push(amount(stacks.weightOf(box)));
    }
    const change = this.#changeOf(box);
    if (change) {
      lines.push(
        `${formatSigned(change.is - change.was)} ${sheet.unit} from ${formatNumber(change.was)} in the baseline` +
          (change.significant ? '' : ', which is within sampling noise'),
      );
    }
    return lines;
  }
}
