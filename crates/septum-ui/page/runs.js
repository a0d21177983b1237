// @ts-check
// The list of runs.

import { byId, h, redraw } from './dom.js';
import { ago, baseName, title } from './format.js';

const GROUPS = { Live: ['running', 'paused'], 'Changes held': ['held'], Finished: ['done'] };

/** @param {import('./api.js').Run[]} runs @param {{ run_id: string }[]} pending @param {string} [selected] */
export function showRuns(runs, pending, selected) {
  const wanted = byId('filter').value.trim().toLowerCase();
  const rows = runs
    .filter((run) => [run.id, run.name, run.command, run.project].join(' ').toLowerCase().includes(wanted))
    .map((run) => ({ run, age: ago(run.started), asks: pending.filter((it) => it.run_id === run.id).length }));
  redraw(byId('runs'), [rows, selected, wanted], () => [
    ...Object.entries(GROUPS).flatMap(([name, states]) => {
      const group = rows.filter(({ run }) => states.includes(run.state));
      return group.length ? [h('h2', {}, name), ...group.map((row) => link(row, selected))] : [];
    }),
    wanted && !rows.length && h('p.soft', {}, 'No listed run matches.'),
  ]);
}

/** @param {{ run: import('./api.js').Run, age: string, asks: number }} row @param {string} [selected] */
function link({ run, age, asks }, selected) {
  const failed = run.state === 'done' && run.exit;
  return h('a', { href: `#${run.id}`, ariaCurrent: String(run.id === selected) },
    h(`i.dot.${failed ? 'failed' : run.state}`, { title: run.state }),
    h('b', {}, title(run)),
    asks ? h('span.count.urgent', { title: 'Waiting for approval' }, asks) : h('time', {}, age),
    h('small', {}, [baseName(run.project), run.id.slice(0, 6), failed && `exit ${run.exit}`].filter(Boolean).join(' · ')));
}
