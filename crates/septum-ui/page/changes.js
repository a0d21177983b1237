// @ts-check
// What a run changed, with apply, discard and undo.

import { get, isLive, poll, post, refresh } from './api.js';
import { action, confirmed, empty, h, redraw, toast } from './dom.js';
import { count, number } from './format.js';
import { patch } from './patch.js';

/**
 * @typedef {{ key: string, path: string, from: string?, change: string, state: string,
 *   concern: string?, lines: [number, number]? }} File
 * @typedef {{ files: File[], total: number, concerns: number, folds: string[],
 *   states: Record<string, number>, reason: string?, undoes_own_edits: boolean }} Listing
 */

const OPEN_FILES = 6;
const OPEN_LINES = 300;
/** What becomes of a running run's changes, in the modes that have no gate. @type {Record<string, string>} */
const FATES = { live: 'the run writes straight to your files', discard: 'they are dropped when the run ends' };
/** The states of the changes that each action takes. */
const TAKES = { undo: ['applied'], discard: ['held'], apply: ['held', 'undone', 'discarded'] };

/** @param {string} id @param {AbortSignal} signal @returns {import('./run.js').Panel} */
export function changesPanel(id, signal) {
  const [toolbar, list, badge] = [h('div.toolbar', { hidden: true }), h('div.scroller'), h('span.count.urgent')];
  const element = h('section.panel.changes', {}, toolbar, list);
  const wanted = { most: 200, unfolded: false };
  /** The files that the person opened or closed. @type {Map<string, boolean>} */
  const opened = new Map();
  /** @type {import('./api.js').Run | undefined} */
  let run;
  let listedAs = '';

  /** @param {string} verb @param {Listing} listing @param {File} [file] */
  async function act(verb, listing, file) {
    const warning = warningFor(verb, listing, file);
    if (warning && !(await confirmed(warning.title, warning.body, verb === 'undo' ? 'Undo' : 'Apply'))) return;
    const done = await post(`runs/${id}/changes`, { action: verb, keys: file ? [file.key] : [] });
    toast([`${done.did[0].toUpperCase()}${done.did.slice(1)} ${count(done.changed, 'change')}`, ...done.remarks].join('. '));
  }

  /** @param {Listing} listing @param {boolean} live @param {File} [file] */
  const buttons = (listing, live, file) =>
    Object.entries(TAKES)
      .filter(([, states]) => !live && states.some((state) => (file ? file.state === state : listing.states[state])))
      .map(([verb]) => action(`${verb}.${file ? 'small' : verb === 'apply' ? 'primary' : ''}`,
        `${verb[0].toUpperCase()}${verb.slice(1)}${file ? '' : ' all'}`, () => act(verb, listing, file)));

  /** @param {File} file @param {number} place @param {Listing} listing @param {boolean} live */
  function entry(file, place, listing, live) {
    const [added, removed] = file.lines ?? [0, 0];
    const state = live && file.state === 'held' ? (run?.mode === 'live' ? 'so far' : 'not final') : file.state;
    const head = h('summary', { onclick: (/** @type {any} */ event) => void (event.target.closest('button') || opened.set(file.key, !details.open)) },
      h(`span.kind.${file.change}`, {}, file.change),
      h('span.what', {}, h('code', {}, file.from && `${file.from} → `, file.path), file.concern && h('small.warn', {}, file.concern)),
      added > 0 && h('code.good', {}, `+${number(added)}`),
      removed > 0 && h('code.bad', {}, `−${number(removed)}`),
      h(`span.state.${live ? '' : file.state}`, {}, state),
      ...buttons(listing, live, file));
    const details = h('details.file', { open: opened.get(file.key) ?? (place < OPEN_FILES && added + removed < OPEN_LINES) }, head);
    details.addEventListener('toggle', () => details.append(patch(id, file.key)), { once: true });
    return details;
  }

  /** @param {object} change */
  const ask = (change) => async () => void (Object.assign(wanted, change), refresh());

  /** @param {Listing} listing @param {boolean} live */
  function show(listing, live) {
    const { files, total, folds, states, reason } = listing;
    const tally = Object.entries(states).map(([state, many]) => `${number(many)} ${live && state === 'held' ? 'so far' : state}`);
    badge.textContent = !live && states.held ? number(states.held) : '';
    toolbar.hidden = !tally.length;
    redraw(toolbar, [listing, live], () => [
      h('span', {}, tally.join(', '), live && h('small', {}, ` · ${FATES[run?.mode ?? ''] ?? 'they reach the gate when the run ends'}`)),
      ...buttons(listing, live),
    ]);
    redraw(list, [listing, live], () => [
      reason && h('p.notice', {}, `All held: ${reason}`),
      ...files.map((file, place) => entry(file, place, listing, live)),
      total > files.length && action('quiet.more', `Show more of ${count(total - files.length, 'other file')}`, ask({ most: 3 * wanted.most })),
      ...folds.map((fold) => action('quiet.more', `${fold} · show each`, ask({ unfolded: true }))),
      !tally.length && empty('No changes', live ? 'The run has changed no file so far.' : 'The run left every file as it was.'),
    ]);
  }

  // Listing a live run walks its stage, so out of sight that is done only for the tab's badge.
  async function look() {
    if (!run || (element.hidden && (isLive(run) || listedAs === run.state))) return;
    const live = isLive(run);
    listedAs = run.state;
    const listing = await get(`runs/${id}/changes`, wanted, signal);
    show({ ...listing, states: Object.fromEntries(listing.states.filter((/** @type {any} */ [, many]) => many)) }, live);
  }
  poll(2000, look, (error) => redraw(list, error.message, () => [empty('The changes cannot be shown', error.message)]), signal);

  return {
    element,
    badge,
    update(latest) {
      const changed = latest.state !== run?.state;
      run = latest;
      if (changed) refresh();
    },
  };
}

/** What a person should read before an action, if anything. @param {string} verb @param {Listing} listing @param {File} [file] */
function warningFor(verb, { files, concerns, states, undoes_own_edits }, file) {
  if (verb === 'undo' && undoes_own_edits) {
    return { title: 'Undo your own edits too?', body: ['This run was live, so what you changed during it is among its changes.'] };
  }
  // In a file’s own row, the reason stands beside the button.
  if (verb !== 'apply' || file) return undefined;
  const [named, many, which] = states.held
    ? [files.filter((it) => it.concern), concerns, 'the gate singled out']
    : [files.filter((it) => it.state === 'discarded'), states.discarded, 'you discarded'];
  if (!many) return undefined;
  return {
    title: `Also apply ${count(many, 'change')} that ${which}?`,
    body: [
      ...named.map((it) => h('p', {}, h('code', {}, it.path), h('small', {}, it.concern))),
      many > named.length && h('p', {}, `and ${number(many - named.length)} more`),
    ],
  };
}
