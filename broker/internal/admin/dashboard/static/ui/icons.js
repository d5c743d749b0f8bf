// Line icons on a grid of 20 by 20.

import { h } from "../dom.js";

const paths = {
  overview: "M2.5 10.5h3.5l2.5-6.5 3 12 2.5-5.5h3.5",
  queues: "M3 5h14M3 10h9M3 15h5",
  jobs: "M3.5 6.5 10 3l6.5 3.5v7L10 17l-6.5-3.5zM3.5 6.5 10 10l6.5-3.5M10 10v7",
  batches: "M3 6.5 10 3l7 3.5-7 3.5zM3 10l7 3.5 7-3.5M3 13.5 10 17l7-3.5",
  workers: "M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.25h.1M6 13.75h.1",
  reservations: "M5.5 3h9v14L10 13.5 5.5 17z",
  failures: "M10 3.2 17.5 16.5h-15zM10 8.5v3.2M10 14.1v.1",
  planning: "M3 16.5h14M5.5 13.5v-10M10 13.5v-6M14.5 13.5v-3",
  pause: "M7 4.5v11M13 4.5v11",
  play: "M6 4v12l10-6z",
  freeze: "M10 2.5v15M3.5 6.25l13 7.5M16.5 6.25l-13 7.5M8 3.5l2 2 2-2M8 16.5l2-2 2 2",
  download: "M10 3v9.5M6 9l4 4 4-4M4 16.5h12",
  add: "M10 4.5v11M4.5 10h11",
  retry: "M16 10a6 6 0 1 1-2-4.5L16 7.5M16 3.5v4h-4",
  cancel: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  leave: "M8 4H4v12h4M8.5 10H17M14 7l3 3-3 3",
};

/** @typedef {keyof typeof paths} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: paths[name] }));
