// @ts-check
// Keeps the list of runs and the questions current, and shows the run that the address names.

import { get, isLive, poll, refresh } from './api.js';
import { showApprovals } from './approvals.js';
import { byId, fill, toast } from './dom.js';
import { runView } from './run.js';
import { showRuns } from './runs.js';

/** @type {{ runs: import('./api.js').Run[], pending: import('./approvals.js').Question[] }} */
let known = { runs: [], pending: [] };
/** @type {{ id: string, view: ReturnType<typeof runView>, closer: AbortController } | undefined} */
let shown;
let finishedRuns = 30;

/** The address ends in `#RUN` or `#RUN/TAB`. */
function route() {
  const [id, tab] = location.hash.slice(1).split('/');
  if (/^[0-9a-f]+$/.test(id) && id !== shown?.id) {
    shown?.closer.abort();
    const closer = new AbortController();
    shown = { id, view: runView(id, closer.signal), closer };
    fill(byId('run'), shown.view.element);
  }
  shown?.view.select(tab);
  showRuns(known.runs, known.pending, shown?.id);
}

async function look() {
  const listing = await get('runs', { done: finishedRuns });
  known = listing;
  byId('offline').hidden = true;
  byId('older').hidden = !listing.older;
  byId('welcome').hidden = known.runs.length > 0;
  document.title = known.pending.length ? `(${known.pending.length}) Septum` : 'Septum';
  const first = known.runs.find(isLive) ?? known.runs[0];
  if (!shown && first) location.replace(`#${first.id}`);
  showRuns(known.runs, known.pending, shown?.id);
  showApprovals(known.pending, known.runs);
}

/** @param {boolean} open */
const setMenu = (open) => (byId('menu').ariaExpanded = String(open));

byId('menu').onclick = () => setMenu(byId('menu').ariaExpanded !== 'true');
byId('runs').onclick = () => void setMenu(false);
byId('filter').oninput = route;
byId('older').onclick = () => {
  finishedRuns *= 3;
  refresh();
};
addEventListener('hashchange', () => (route(), refresh()));
route();
// `fetch` fails with a TypeError when nothing listens.
poll(1000, look, (error) => (error instanceof TypeError ? (byId('offline').hidden = false) : toast(error.message, true)));
