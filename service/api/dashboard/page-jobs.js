// All jobs, the newest first.

import { refresh } from "./actions.js";
import { get, loader } from "./api.js";
import { h, show } from "./dom.js";
import { isUnfinished, JOB_TYPES, jobGrid } from "./job-list.js";
import { remember } from "./links.js";
import { empty, Pager, select } from "./widgets.js";

const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

export function jobsPage({ type, state }) {
  const filters = { type, state };
  const pager = new Pager(50, refresh);
  const list = h("section.card", { "aria-label": "Jobs" });
  const filter = (key, words) =>
    select(key, [["", `Any ${key}`], ...words.map((word) => [word, word])], filters[key], (value) => {
      filters[key] = value;
      remember(filters);
      pager.reset();
      refresh();
    });

  const page = {
    title: "Jobs",
    section: "jobs",
    content: [h("div.heading", h("h1", "Jobs"), filter("type", JOB_TYPES), filter("state", STATES)), list],
    load: loader(
      () => get("/jobs", { ...filters, ...pager.parameters }),
      (found) => {
        page.busy = found.jobs.some(isUnfinished);
        show(
          list,
          found.jobs.length > 0 ? jobGrid(found.jobs, { withTables: true }) : empty("No jobs."),
          pager.controls(found),
        );
      },
    ),
  };
  return page;
}
