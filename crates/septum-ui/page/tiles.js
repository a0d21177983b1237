// @ts-check
// A run at a glance: its fingerprint, the state of its log, and what it uses.

import { get, isLive, poll } from './api.js';
import { fill, h, redraw } from './dom.js';
import { bytes, count, number, span, time } from './format.js';

/** @typedef {import('./dom.js').Child} Child */

const SAMPLES = 24;

/** @param {string} id @param {AbortSignal} signal */
export function tiles(id, signal) {
  const fingerprint = h('a.tile.fingerprint', { href: `#${id}/protection` });
  const audit = h('div.tile.audit', {}, ...tile('Audit log', 'Checking…', 'chain and signatures'));
  const figures = [0, 1, 2].map(() => h('div.tile'));
  /** @type {{ at: number, usage: import('./api.js').Usage, cores: number }[]} */
  const samples = [];
  /** @type {Record<string, number>} */
  let counts = {};
  let live = true;

  /** @param {string} tone @param {string} verdict @param {string} note */
  const showAudit = (tone, verdict, note) =>
    redraw(audit, [verdict, note], () => tile('Audit log', h(`span.${tone}`, {}, verdict), note));

  async function verify() {
    const began = performance.now();
    const { status, records, signed, fault } = await get(`runs/${id}/audit`, {}, signal);
    if (fault) showAudit('bad', 'Broken', fault);
    else if (status === 'whole') showAudit('good', 'Verified', `${count(records, 'record')}, all signed`);
    else showAudit(live ? 'good' : 'warn', live ? 'Intact so far' : 'Unfinished', `${number(signed)} of ${number(records)} signed`);
    // Each check reads the whole log.
    return Math.max(2000, 30 * (performance.now() - began));
  }

  /** @param {import('./api.js').Usage} usage @returns {Child[][]} */
  function inUse(usage) {
    const [at, last] = [performance.now(), samples.at(-1)];
    const cores = last ? Math.max(0, (1000 * (usage.cpu_seconds - last.usage.cpu_seconds)) / (at - last.at)) : 0;
    if (samples.push({ at, usage, cores }) > SAMPLES) samples.shift();
    const cpuNote = usage.cpu_limit ? `of ${count(usage.cpu_limit, 'core')}` : `${span(1000 * usage.cpu_seconds)} in all`;
    return [
      tile('Memory', bytes(usage.memory_bytes), usage.memory_limit ? `of ${bytes(usage.memory_limit)}` : '',
        trend(samples.map((it) => it.usage.memory_bytes), 2 ** 24)),
      tile('CPU', `${Math.round(100 * cores)}%`, cpuNote, trend(samples.map((it) => it.cores), 1)),
      tile('Processes', number(usage.processes), usage.process_limit ? `of ${number(usage.process_limit)}` : '',
        trend(samples.map((it) => it.usage.processes), 8)),
    ];
  }

  /** @param {import('./api.js').Run} run @returns {Child[][]} */
  function inRetrospect({ started, ended, exit }) {
    const denied = counts.denied ?? 0;
    return [
      tile('Duration', span((ended ? Date.parse(ended) : Date.now()) - Date.parse(started)),
        `${new Date(started).toLocaleDateString()} ${time(started)}`),
      tile('Exit status', exit ?? '–', exit === null ? (live ? 'still going' : 'cut short') : exit ? 'not a success' : 'success'),
      tile('Denied', h(`span.${denied ? 'bad' : ''}`, {}, number(denied)), `of ${count(counts.all ?? 0, 'event')}`),
    ];
  }

  let verifying = false;
  return {
    element: h('section.tiles', {}, fingerprint, audit, ...figures),
    /** @param {Record<string, number>} latest */
    setCounts: (latest) => void (counts = latest),
    /** @param {import('./api.js').Run} run */
    update(run) {
      live = isLive(run);
      const cells = run.fingerprint?.split('/').map((level, layer) => h(`i.cell.s${level}`, { title: `L${layer + 1}` }, level));
      redraw(fingerprint, run.fingerprint, () => tile('Fingerprint', cells ? h('span.cells', {}, ...cells) : '–', 'seven layers, each 0 to 4'));
      (run.usage ? inUse(run.usage) : inRetrospect(run)).forEach((content, place) => fill(figures[place], ...content));
      if (!verifying) poll(2000, verify, (error) => showAudit('warn', 'Not checked', error.message), signal);
      verifying = true;
    },
  };
}

/** @param {string} label @param {Child} value @param {string} note @param {Child} [chart] @returns {Child[]} */
const tile = (label, value, note, chart) => [h('h2', {}, label), h('strong', {}, value), h('small', { title: note }, note), chart];

/** @param {number[]} values @param {number} least The top of the scale, unless a value is above it. */
function trend(values, least) {
  const top = Math.max(least, ...values);
  return h('span.trend', { ariaHidden: 'true' }, ...values.map((value) => {
    const bar = h('i');
    bar.style.height = `${(100 * value) / top}%`;
    return bar;
  }));
}
