// @ts-check
// The log, newest first. The page holds a window on it, which scrolling slides.

import { showActivity } from './activity.js';
import { get, poll } from './api.js';
import { empty, fill, h } from './dom.js';
import { number, time } from './format.js';

/**
 * @typedef {{ offset: number, time?: string, decision?: string, topic: string, summary: string,
 *   rule?: string, denied: boolean }} Row
 * @typedef {{ rows: Row[], from: number, to: number, exhausted: boolean }} Page
 */

const TOPICS = ['all', 'commands', 'network', 'files', 'tools', 'denied'];
const KEPT_ROWS = 400;
const MARGIN_PX = 900;
const PAGE_ROWS = 100;
/** The chain's own fields, and those that the row has shown already. */
const NOT_SHOWN = ['v', 'seq', 'prev', 'mac', 'hash', 'signature', 'run_id', 'event', 'decision'];

/** @param {string} id @param {AbortSignal} closed @param {(counts: Record<string, number>) => void} counted */
export function timelinePanel(id, closed, counted) {
  const search = h('input.search', { type: 'search', placeholder: 'Search', ariaLabel: 'Search the timeline', oninput: () => restart() });
  const chips = TOPICS.map((name) =>
    h(`button.chip.${name}`, { onclick: () => choose(name) }, name[0].toUpperCase() + name.slice(1), h('span.count')));
  const [activity, list, footer] = [h('div.activity'), h('div.rows'), h('footer')];
  const scroller = h('div.scroller', { onscroll: () => slide(), tabIndex: 0 }, list, footer);
  const newest = h('button.newest.primary', { hidden: true, onclick: () => restart() }, '↑ Newest');

  let topic = 'all';
  /** The offsets that the rows were taken from, and whether `to` was the log's end when last seen. */
  let view = { from: 0, to: 0, atEnd: true, busy: true, closer: new AbortController() };

  /** @param {string} name */
  function choose(name) {
    topic = name;
    chips.forEach((chip, place) => (chip.ariaPressed = String(TOPICS[place] === name)));
    restart();
  }

  /** Begins again at the newest record, or at the one that ends at `before`. @param {number} [before] */
  function restart(before) {
    view.closer.abort();
    view = { from: Infinity, to: 0, atEnd: !before, busy: false, closer: new AbortController() };
    load(before ? { before } : {}, (page) => {
      Object.assign(view, { from: page.from, to: page.to });
      fill(list, ...page.rows.map((it) => row(id, it)));
      scroller.scrollTop = 0;
    });
  }

  /** @param {object} place @param {(page: Page) => void} take */
  async function load(place, take) {
    const current = view;
    if (current.busy || closed.aborted) return;
    current.busy = true;
    try {
      const page = await get(`runs/${id}/records`, { ...place, topic, search: search.value }, current.closer.signal);
      if (current !== view) return;
      current.busy = false;
      take(page);
      showProgress();
      slide();
    } catch (error) {
      current.busy = false;
      if (current === view) fill(footer, empty('The log cannot be read', /** @type {Error} */ (error).message));
    }
  }

  function slide() {
    newest.hidden = view.atEnd && scroller.scrollTop < MARGIN_PX;
    if (!scroller.clientHeight || view.from === Infinity) return;
    if (view.from > 0 && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < MARGIN_PX) {
      load({ before: view.from }, addOlder);
    } else if (!view.atEnd && scroller.scrollTop < MARGIN_PX) {
      load({ after: view.to }, (page) => steadily(() => addNewer(page)));
    }
  }

  /** Changes the rows above without moving those in sight. @param {() => void} change */
  function steadily(change) {
    const anchor = [...list.children].find((it) => it.offsetTop >= scroller.scrollTop);
    const place = anchor?.offsetTop - scroller.scrollTop;
    change();
    if (anchor?.isConnected) scroller.scrollTop = anchor.offsetTop - place;
  }

  /** @param {Page} page */
  function addOlder(page) {
    view.from = page.from;
    steadily(() => {
      list.append(...page.rows.map((it) => row(id, it)));
      while (list.children.length > KEPT_ROWS) {
        Object.assign(view, { to: Number(list.firstChild.dataset.offset), atEnd: false });
        list.firstChild.remove();
      }
    });
  }

  /** @param {Page} page */
  function addNewer(page) {
    Object.assign(view, { to: page.to, atEnd: page.exhausted });
    list.prepend(...page.rows.map((it) => row(id, it)));
    while (list.children.length > KEPT_ROWS) {
      list.lastChild.remove();
      view.from = Number(list.lastChild.dataset.offset);
    }
  }

  function showProgress() {
    const narrowed = search.value.trim() || topic !== 'all';
    if (view.from > 0) fill(footer, narrowed ? `Searching… ${Math.floor(100 * (1 - view.from / view.to))}%` : 'Loading…');
    else if (list.children.length) fill(footer, narrowed ? 'No earlier matches' : 'Start of the run');
    else fill(footer, empty('Nothing here', narrowed ? 'No record matches.' : 'The log has no records yet.'));
  }

  /** New records appear unless the person is reading further down, or has a record open. */
  function follow() {
    if (view.from === Infinity) return view.busy || restart();
    if (!view.atEnd || scroller.scrollTop > 0 || list.querySelector('[open]')) return slide();
    // A busy run writes more than can be read, so skip to its newest.
    return load({ after: view.to }, (page) => (page.rows.length < PAGE_ROWS ? addNewer(page) : restart()));
  }

  poll(1000, async () => void (await follow()), () => {}, closed);
  poll(1000, async () => {
    /** @type {import('./activity.js').Activity} */
    const latest = await get(`runs/${id}/activity`, {}, closed);
    chips.forEach((chip, place) => {
      const total = latest.counts[TOPICS[place]] ?? 0;
      chip.lastChild.textContent = number(total);
      chip.classList.toggle('none', !total);
    });
    showActivity(activity, latest, restart);
    counted(latest.counts);
    return latest.complete ? undefined : 0;
  }, () => {}, closed);
  choose('all');

  return { element: h('section.panel.timeline', {}, h('div.toolbar', {}, h('div.chips', {}, ...chips), search), activity, scroller, newest) };
}

/** @param {string} id @param {Row} record */
function row(id, { offset, time: when, decision, topic, summary, rule, denied }) {
  const element = h(`details.row.${denied ? 'denied' : ''}`, {}, h('summary', {},
    h('time', {}, when && time(when)),
    h(`span.verdict.${decision ?? ''}`, {}, decision),
    h('span.topic', {}, topic),
    h('span.what', {}, h('code', {}, summary), rule && h('small', {}, rule))));
  element.dataset.offset = offset;
  element.addEventListener('toggle', async () => {
    element.append(await get(`runs/${id}/record`, { offset }).then(fields, (error) => h('p', {}, error.message)));
  }, { once: true });
  return element;
}

/** @param {Record<string, any>} record */
function fields({ rule, remedy, detail, ...rest }) {
  const entries = [['because', rule], ['to allow', remedy], ...Object.entries(detail ?? {}), ...Object.entries(rest)];
  return h('dl', {}, ...entries
    .filter(([name, value]) => value !== null && value !== undefined && !NOT_SHOWN.includes(name))
    .flatMap(([name, value]) => [h('dt', {}, name.replaceAll('_', ' ')), h('dd', {}, typeof value === 'string' ? value : JSON.stringify(value))]));
}
