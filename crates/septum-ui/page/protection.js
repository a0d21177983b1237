// @ts-check
// The run's fingerprint spelt out: each layer's strength, and the threats that they cover.

import { get } from './api.js';
import { empty, fill, h } from './dom.js';

/**
 * @typedef {{ id: string, name: string, strength: number, kind: string, meaning: string,
 *   advice: { because: string, raise: string }? }} Layer
 * @typedef {{ id: string, name: string, rating: string }} Threat
 */

/** @param {string} id @param {AbortSignal} signal @returns {import('./run.js').Panel} */
export function protectionPanel(id, signal) {
  const element = h('section.panel.scroller.protection');
  get(`runs/${id}/protection`, {}, signal).then(
    ({ layers, threats }) => fill(element,
      h('div', {}, h('h2', {}, 'Layers'), ...layers.map(layer)),
      h('div', {}, h('h2', {}, 'Threats covered'), ...threats.map(threat))),
    (error) => fill(element, empty('No fingerprint', error.message)),
  );
  return { element };
}

/** @param {Layer} layer */
const layer = ({ id, name, strength, kind, meaning, advice }) =>
  h('div.layer', {},
    h(`i.cell.s${strength}`, {}, strength),
    h('div', {},
      h('b', {}, `${id} ${name}`),
      h('small', {}, `${kind}: ${advice?.because ?? meaning}`),
      advice && h('small.warn', {}, `To raise it: ${advice.raise}`)));

/** @param {Threat} threat */
const threat = ({ id, name, rating }) =>
  h('div.threat', {}, h('span', {}, `${id} ${name}`), h(`span.state.${rating}`, {}, rating));
