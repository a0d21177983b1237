// @ts-check
// What a live run is allowed, and the means to take it back.

import { isLive, post } from './api.js';
import { action, empty, h, redraw } from './dom.js';
import { count, time } from './format.js';

/** @param {string} id @returns {import('./run.js').Panel} */
export function leasesPanel(id) {
  const [element, badge] = [h('section.panel.scroller.leases'), h('span.count')];

  /** @param {import('./api.js').Lease} lease */
  function row({ id: lease, capability, resource, operations, expires, uses, state, note }) {
    const terms = [expires ? `until ${time(expires)}` : 'for the run', uses !== null && `${count(uses, 'use')} left`];
    const revoke = () => post(`runs/${id}`, { action: 'revoke', lease });
    return h(`div.lease.${state === 'live' ? '' : 'lapsed'}`, { id: `lease-${lease}` },
      h('code.soft', {}, lease),
      h('span.topic', {}, capability),
      h('span.what', {}, h('code', {}, [operations.join(','), resource].join(' ').trim()), note && h('small', {}, note)),
      h('span.soft', {}, terms.filter(Boolean).join(', ')),
      state === 'live' ? action('deny.small', 'Revoke', revoke) : h('span.state', {}, state));
  }

  return {
    element,
    badge,
    update(run) {
      badge.textContent = run.leases?.filter((lease) => lease.state === 'live').length || '';
      redraw(element, [run.leases, isLive(run)], () => run.leases?.map(row) ?? [isLive(run)
        ? empty('No answer', 'Only the supervisor knows the leases.')
        : empty('No leases', 'They ended with the run. The timeline has each grant and revocation.')]);
    },
  };
}
