// @ts-check
// One file's patch, with line numbers.

import { get } from './api.js';
import { action, h } from './dom.js';
import { count } from './format.js';

/** @param {string} id @param {string} key @returns {HTMLElement} */
export function patch(id, key) {
  const element = h('div.patch');
  let [skip, before, after] = [0, 0, 0];

  /** @param {[string, string]} line */
  function row([kind, text]) {
    if (kind === 'range') [before, after] = [/-(\d+)/, /\+(\d+)/].map((start) => Number(start.exec(text)?.[1]));
    const cells = kind === 'range' || kind === 'note'
      ? ['', '', '', text]
      : [kind === 'plus' ? '' : before++, kind === 'minus' ? '' : after++, text[0], text.slice(1)];
    return h(`div.line.${kind}`, {}, ...cells.map((cell, place) => h(place < 3 ? 'span' : 'code', {}, cell)));
  }

  async function more() {
    const { lines, total } = await get(`runs/${id}/patch`, { key, skip });
    skip += lines.length;
    element.querySelector('button')?.remove();
    element.append(...lines.map(row));
    if (skip < total) element.append(action('quiet.more', `Show more of ${count(total - skip, 'other line')}`, more));
  }
  more().catch((error) => element.append(h('p.notice', {}, error.message)));
  return element;
}
