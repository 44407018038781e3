// One job, and the files that it touches.

import { refresh } from "./actions.js";
import { get, loader, segment } from "./api.js";
import { h, show } from "./dom.js";
import { count, size } from "./format.js";
import { cancelButton, isUnfinished, jobDuration, jobKind, jobOutcome } from "./job-list.js";
import { badge, card, empty, facts, grid, Pager, tableName } from "./widgets.js";

const FILE_COLUMNS = [
  { title: "Change", cell: (file) => badge(file.change) },
  { title: "File", kind: "code", cell: (file) => file.path },
  { title: "Size", kind: "number", cell: (file) => size(file.bytes) },
  { title: "Rows", kind: "number", cell: (file) => file.records !== null && count(file.records) },
];

/** An automatic job shows its reason in place of the word "automatic". */
function trigger(job) {
  if (job.request) return job.trigger;
  return job.reason ?? job.trigger;
}

const details = (job) =>
  facts([
    ["Table", tableName(job)],
    ["Outcome", jobOutcome(job)],
    ["Trigger", trigger(job)],
    ["Reason", job.request && job.reason],
    ["Request", job.request && h("code", JSON.stringify(job.request))],
    ["Created", job["created-at"]],
    ["Took", jobDuration(job)],
    ["Attempts", job.attempts > 1 && job.attempts],
    ["Snapshots", job.result["snapshot-ids"].join(", ")],
    ["Id", h("code", job.id)],
  ]);

export function jobPage({ id = "" }) {
  const pager = new Pager(100, refresh);
  const content = h("div.stack");

  const page = {
    title: "Job",
    section: "jobs",
    content,
    load: loader(
      () => Promise.all([get(`/jobs/${segment(id)}`), get(`/jobs/${segment(id)}/files`, pager.parameters)]),
      ([job, listed]) => {
        page.busy = isUnfinished(job);
        show(
          content,
          h("div.heading", h("h1", jobKind(job), badge(job.state)), cancelButton(job)),
          card("Details", details(job)),
          card(
            "Files",
            listed.files.length > 0 ? grid(FILE_COLUMNS, listed.files) : empty("No files are listed."),
            pager.controls(listed),
          ),
        );
      },
    ),
  };
  return page;
}
