// @ts-check
// One run: its heading, its controls and its tabs.

import { get, isLive, poll, post } from './api.js';
import { changesPanel } from './changes.js';
import { action, confirmed, empty, h, redraw } from './dom.js';
import { baseName, title } from './format.js';
import { leasesPanel } from './leases.js';
import { protectionPanel } from './protection.js';
import { tiles } from './tiles.js';
import { timelinePanel } from './timeline.js';

/**
 * @typedef {{ element: HTMLElement, update?: (run: import('./api.js').Run) => void,
 *   badge?: HTMLElement }} Panel
 */

/** @param {string} id @param {AbortSignal} signal */
export function runView(id, signal) {
  const summary = tiles(id, signal);
  /** @type {Record<string, Panel>} */
  const panels = {
    timeline: timelinePanel(id, signal, summary.setCounts),
    changes: changesPanel(id, signal),
    leases: leasesPanel(id),
    protection: protectionPanel(id, signal),
  };
  const tabs = Object.entries(panels).map(([name, panel]) =>
    h(`a.${name}`, { href: `#${id}/${name}` }, name[0].toUpperCase() + name.slice(1), panel.badge));
  const heading = h('header.heading');
  const element = h('div.view', {}, heading, summary.element, h('nav.tabs', {}, ...tabs),
    ...Object.values(panels).map((panel) => panel.element));

  async function look() {
    const run = await get(`runs/${id}`, {}, signal);
    const silent = isLive(run) && !run.usage;
    redraw(heading, [run.state, run.exit, silent], () => headingOf(run, silent));
    [summary, ...Object.values(panels)].forEach((part) => part.update?.(run));
  }
  poll(1000, look, (error) => {
    if (!(error instanceof TypeError)) redraw(heading, error.message, () => [empty('This run cannot be shown', error.message)]);
  }, signal);

  /** @param {string} tab */
  function select(tab) {
    const chosen = Object.hasOwn(panels, tab) ? tab : 'timeline';
    Object.entries(panels).forEach(([name, panel], place) => {
      panel.element.hidden = name !== chosen;
      tabs[place].ariaCurrent = String(name === chosen);
    });
  }
  return { element, select };
}

/** @param {import('./api.js').Run} run @param {boolean} silent */
function headingOf(run, silent) {
  const tell = (/** @type {string} */ action) => () => post(`runs/${run.id}`, { action });
  const stop = async () =>
    (await confirmed('Stop this run?', ['Its processes are killed, and its changes go to the gate.'], 'Stop')) && tell('stop')();
  const facts = [
    h('span', { title: run.project }, baseName(run.project)),
    h('code', {}, run.id),
    run.mode,
    run.tenant && `tenant ${run.tenant}`,
    run.name && run.command && h('code', { title: run.command }, run.command),
    silent && 'its supervisor does not answer; it may be suspended',
  ];
  return [
    h('div', {},
      h('h1', {}, h('span', { title: title(run) }, title(run)), h(`span.state.${run.state}`, {}, run.state)),
      h('ul', {}, ...facts.map((fact) => fact && h('li', {}, fact)))),
    run.state === 'running' && action('pause', 'Pause', tell('pause')),
    run.state === 'paused' && action('resume.primary', 'Resume', tell('resume')),
    isLive(run) && action('stop.deny', 'Stop', stop),
  ];
}
