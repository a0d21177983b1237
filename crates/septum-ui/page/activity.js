// @ts-check
// The run's whole span as bars. Each leads to its place in the timeline.

import { h, redraw } from './dom.js';
import { count, number, time } from './format.js';

/**
 * @typedef {{ records: number, denied: number, end: number }} Slice
 * @typedef {{ counts: Record<string, number>, start: number, scale: number, slices: Slice[],
 *   complete: boolean }} Activity
 */

/** @param {HTMLElement} element @param {Activity} activity @param {(offset: number) => void} jump */
export function showActivity(element, { start, scale, slices }, jump) {
  const most = Math.max(1, ...slices.map((slice) => slice.records));
  const timeOf = (/** @type {number} */ place) => time(start + place * 2 ** scale);

  /** @param {Slice} slice @param {number} place */
  function bar({ records, denied, end }, place) {
    if (!records) return h('span');
    const [all, red] = [h('i'), h('i.denied')];
    // The root keeps a lone request visible beside a build's thousands.
    all.style.height = `${100 * Math.sqrt(records / most)}%`;
    red.style.height = `${(100 * denied) / records}%`;
    if (denied) all.append(red);
    const title = `${timeOf(place)} · ${count(records, 'event')}${denied ? `, ${number(denied)} denied` : ''}`;
    return h('button', { title, ariaLabel: title, tabIndex: denied ? 0 : -1, onclick: () => jump(end) }, all);
  }
  redraw(element, slices, () =>
    slices.length ? [h('time', {}, timeOf(0)), h('div', {}, ...slices.map(bar)), h('time', {}, timeOf(slices.length))] : []);
}
