// @ts-check
// Requests that wait for a person, from every run.

import { post } from './api.js';
import { action, byId, h } from './dom.js';
import { count, left, title } from './format.js';

/**
 * @typedef {{ id: string, run_id: string, capability: string, summary: string, cwd: string?,
 *   rule: string, expires: string }} Question
 */

/** A workload chooses when cards come and go, so it must not be able to slip one under a click. */
const SETTLE_MS = 700;
const LONG = 300;

/** @type {Map<string, HTMLElement>} */
const cards = new Map();
let settling = 0;

/** @param {Question[]} pending @param {import('./api.js').Run[]} runs */
export function showApprovals(pending, runs) {
  const list = byId('approvals');
  const gone = [...cards.keys()].filter((id) => !pending.some((question) => question.id === id));
  const fresh = pending.filter((question) => !cards.has(question.id));
  for (const id of gone) {
    cards.get(id)?.remove();
    cards.delete(id);
  }
  for (const question of fresh) {
    cards.set(question.id, list.appendChild(card(question, runs.find((run) => run.id === question.run_id))));
  }
  for (const question of pending) {
    cards.get(question.id)?.querySelector('time')?.replaceChildren(left(question.expires));
  }
  if (gone.length || fresh.length) {
    const lock = (/** @type {boolean} */ disabled) =>
      list.querySelectorAll('fieldset').forEach((/** @type {any} */ buttons) => (buttons.disabled = disabled));
    lock(true);
    clearTimeout(settling);
    settling = setTimeout(lock, SETTLE_MS, false);
  }
}

/** @param {Question} question @param {import('./api.js').Run} [run] */
function card({ id, run_id, capability, summary, cwd, rule }, run) {
  const answer = (/** @type {string} */ answer) => () => post(`runs/${run_id}`, { action: 'answer', id, answer });
  const place = run && cwd?.startsWith(`${run.project}/`) ? cwd.slice(run.project.length + 1) : cwd;
  const notes = [rule, place && cwd !== run?.project && `in ${place}`, summary.length > LONG && `${count(summary.length, 'character')}: read to the end`];
  return h('article', {},
    h('div', {},
      h('header', {}, h('b', {}, 'Approval needed'), capability, h('a', { href: `#${run_id}` }, run ? title(run) : run_id), h('time')),
      h('code', { tabIndex: 0 }, summary),
      h('small', {}, notes.filter(Boolean).join(' · '))),
    h('fieldset', {},
      action('deny', 'Deny', answer('no')),
      action('always', 'Allow for this run', answer('for_the_run')),
      action('once.primary', 'Allow once', answer('once'))));
}
