// One table: its verdict, its files, and what can be done about them.

import { action, ask, pause, pauseNotice, refresh } from "./actions.js";
import { get, loader, post, tablePath } from "./api.js";
import { fileSizesChart, historyChart } from "./charts.js";
import { h, show } from "./dom.js";
import { count, dotted, plural, size } from "./format.js";
import { cancelButton, isUnfinished, JOB_TYPES, jobGrid, jobKind, jobLink, jobOutcome } from "./job-list.js";
import { linkTo, tableLink } from "./links.js";
import {
  badge,
  button,
  card,
  chip,
  empty,
  facts,
  field,
  grid,
  health,
  notice,
  Pager,
  qualifiedName,
  tableBadges,
  tile,
  when,
} from "./widgets.js";

// The details load the table from its catalog, so they follow a busy table only this often.
const DETAILS_MS = 15_000;
const VERDICTS = {
  idle: ["good", "No compaction is needed"],
  pending: ["warn", "Compaction is needed"],
  running: ["busy", "Compaction is running"],
  blocked: ["bad", "The table is blocked"],
};
const JOB_TONES = { succeeded: "good", failed: "bad", cancelled: "plain" };

const PARTITION_COLUMNS = [
  { title: "Partition", kind: "code", cell: (partition) => partition.partition || "(unpartitioned)" },
  { title: "Data files", kind: "number", cell: (partition) => count(partition["data-files"]) },
  { title: "Undersized", kind: "number", cell: (partition) => count(partition["undersized-files"]) },
  { title: "Delete files", kind: "number", cell: (partition) => count(partition["delete-files"]) },
  { title: "Size", kind: "number", cell: (partition) => size(partition.bytes) },
  { title: "Rows", kind: "number", cell: (partition) => count(partition.records) },
  { title: "Verdict", cell: (partition) => badge(partition.needed ? "pending" : "idle") },
  { title: "Why", kind: "prose detail", cell: (partition) => partition.reason },
];

const SETTING_COLUMNS = [
  { title: "Setting", kind: "code", cell: (setting) => setting.name },
  { title: "Value", kind: "code", cell: ({ value, error }) => [value, error && h("p.error", error)] },
  { title: "From", kind: "detail", cell: ({ source }) => (source === "default" ? source : h("strong", source)) },
];

function verdict({ status, evaluation, waiting }) {
  const [tone, headline] = VERDICTS[status];
  const disabled = status === "idle" && evaluation["reason-code"] === "disabled";
  // A pause has a notice of its own.
  const isWaiting = waiting && waiting["reason-code"] !== "paused";
  const timing = [
    evaluation["evaluated-at"] && ["evaluated ", when(evaluation["evaluated-at"])],
    evaluation["next-at"] && [", and again ", when(evaluation["next-at"])],
    isWaiting && waiting.until && ["; the wait ends ", when(waiting.until)],
  ];

  return h(
    `section.notice.${disabled ? "plain" : tone}`,
    { "aria-label": "Verdict" },
    h(
      "p",
      h("strong", disabled ? "Automatic compaction is off" : headline),
      `: ${evaluation.reason}.`,
      isWaiting && ` No job starts yet: ${waiting.reason}.`,
    ),
    h("span.detail", timing),
  );
}

const pausesOf = async (table) => (await get(tablePath(table))).pauses;

const problems = ({ wal, ...table }) => [
  table["refresh-error"] && notice("bad", `The last refresh failed: ${table["refresh-error"]}`),
  wal.held && notice("bad", `Its rows cannot be flushed: ${wal.held.reason}`),
  wal["flush-error"] && notice("bad", `The last flush failed: ${wal["flush-error"]}`),
  table.problems.map(({ reason }) => notice("warn", reason)),
  table.pauses.map((details) => pauseNotice(details, table, () => pausesOf(table))),
];

const followed = (job) =>
  notice(
    JOB_TONES[job.state] ?? "busy",
    [jobLink(job, jobKind(job)), ` ${job.state}: `, jobOutcome(job)],
    cancelButton(job),
  );

function figures({ wal, ...table }) {
  const files = table["data-files"] + table["delete-files"];
  const backlog =
    wal.rows > 0 ? [`${size(wal.bytes)}; the oldest came `, when(wal["oldest-row-at"])] : "all are flushed";

  return h(
    "div.tiles.row",
    tile("Health", health(table), `${plural(table.evaluation["pending-partitions"], "partition")} pending`),
    tile("Data files", count(table["data-files"]), `and ${plural(table["delete-files"], "delete file")}`),
    tile("Size", size(table.bytes), files > 0 && `${size(table.bytes / files)} a file`),
    tile("Unflushed rows", count(wal.rows), backlog),
  );
}

const settingsList = ({ settings, ignored }) => [
  ignored.length > 0 && h("p.detail", `These properties have no effect: ${ignored.join(", ")}`),
  grid(SETTING_COLUMNS, settings),
];

/** What `render` makes of a detail, or why there is none: a blocked table has only some of them. */
function detail(outcome, render) {
  if (!outcome) return empty("Loading…");
  return outcome.status === "fulfilled" ? render(outcome.value) : empty(outcome.reason.message);
}

function sampleQuery({ catalog, namespace, table }) {
  const quote = (name) => `"${name.replaceAll('"', '""')}"`;
  return linkTo("query", { catalog, sql: `SELECT * FROM ${quote(namespace.join("."))}.${quote(table)} LIMIT 100` });
}

async function askToCompact(name) {
  const where = h("input", { placeholder: "all partitions, or as in: day >= '2026-03-01'", spellcheck: "false" });
  const full = h("input", { type: "checkbox" });
  const content = [
    h("p.detail", "Starts now, whatever the triggers and pauses. Older snapshots keep their files."),
    field("Where", where),
    h("label.check", full, "Rewrite every file, and apply every delete"),
  ];
  const choice = await ask(`Compact ${dotted(name)}`, content, "Compact", "Dry run");

  return (
    choice && { type: "compact", where: where.value || undefined, full: full.checked, "dry-run": choice === "Dry run" }
  );
}

export function tablePage({ catalog = "", namespace = "", table: tableName = "" }) {
  const name = { catalog, namespace: namespace.split("\x1f"), table: tableName };
  const path = () => tablePath(name);
  const content = h("div.stack");
  const settingsArea = h("div");
  const settings = h("details.card", { hidden: true, ontoggle: reloadDetails }, h("summary", "Settings"), settingsArea);
  const partitionPager = new Pager(10, reloadDetails);
  const jobPager = new Pager(10, refresh);
  let latest; // the table and its jobs
  let details = {};
  let lastDetailsLoad = null; // what the details were last asked for, and when
  let detailsUnderWay = 0;
  let jobType = ""; // the one that is listed, or all
  let requested; // the last job that was started here

  function reloadDetails() {
    lastDetailsLoad = null;
    refresh();
  }

  async function startJob(request) {
    if (request) requested = await post(`${path()}/jobs`, request);
    jobPager.reset();
  }

  async function evaluate() {
    await post(`${path()}/refresh`);
    lastDetailsLoad = null;
  }

  const dryRun = (type) => action(() => startJob({ type, "dry-run": true }));

  function buttons(table) {
    const writing = { disabled: !table.managed, title: !table.managed && "Sinter only observes this table" };
    const compact = action(async () => startJob(await askToCompact(name)));
    const flush = action(() => startJob({ type: "flush" }));
    const askToPause = action(() => pause(path(), dotted(name)));
    const endBackOff = action(() => post(`${path()}/resume`));

    return h(
      "div.buttons",
      h("a.button", { href: sampleQuery(name) }, "Query"),
      button("Refresh", action(evaluate), { title: "Load and evaluate the table now" }),
      button("Flush", flush, { disabled: table.wal.rows === 0 }),
      table.waiting?.["reason-code"] === "back-off" && button("End back-off", endBackOff),
      !table.pauses.some(({ scope }) => scope === "table") && button("Pause…", askToPause),
      button("Dry run", dryRun("compact"), { title: "Show what a compaction would do" }),
      button("Compact…", compact, { class: "primary", ...writing }),
    );
  }

  const housekeeping = (schedules) =>
    grid(
      [
        { title: "Job", cell: ([type]) => type },
        { title: "Automatic", cell: ([, schedule]) => (schedule.enabled ? "on" : "off") },
        { title: "Due", cell: ([, schedule]) => when(schedule["next-at"]) },
        { title: "", kind: "number", cell: ([type]) => button("Dry run", dryRun(type), { class: "small" }) },
      ],
      Object.entries(schedules),
    );

  const jobChip = (type) =>
    chip(type || "all", type === jobType, () => {
      jobType = type;
      jobPager.reset();
      refresh();
    });

  const partitionList = (found) => [
    found.count > 0 ? grid(PARTITION_COLUMNS, found.partitions) : empty("The table has no files."),
    partitionPager.controls(found, found.count),
  ];

  function render() {
    const { table, listed } = latest;
    // The list goes by the dotted name, which another table may share.
    const jobs = listed.jobs.filter((job) => tableLink(job) === tableLink(table));
    const identity = facts([
      ["Location", table.location],
      ["UUID", table.uuid],
      ["Snapshot", table["snapshot-id"]],
      ["Reason code", table.evaluation["reason-code"]],
    ]);

    page.busy = table.status === "running" || [...jobs, latest.job].some((job) => job && isUnfinished(job));
    settings.hidden = false;
    show(settingsArea, detail(details.settings, settingsList));
    show(
      content,
      h("div.heading", h("h1", h("span.name", qualifiedName(table)), tableBadges(table)), buttons(table)),
      h("div.stack", verdict(table), problems(table), latest.job && followed(latest.job)),
      figures(table),
      h(
        "div.pair",
        card("File sizes", detail(details.sizes, fileSizesChart)),
        card("Files over time", detail(details.history, historyChart)),
      ),
      card("Partitions", detail(details.partitions, partitionList)),
      card(
        "Jobs",
        h("div.choices", ["", ...JOB_TYPES].map(jobChip)),
        jobs.length > 0 ? jobGrid(jobs, { withTables: false }) : empty("No jobs."),
        jobPager.controls(listed),
      ),
      h("div.pair", card("Housekeeping", housekeeping(table.housekeeping)), card("Identity", identity)),
    );
  }

  const loadDetails = loader(
    () =>
      Promise.allSettled([
        get(`${path()}/file-sizes`),
        get(`${path()}/snapshots`, { limit: 500 }),
        get(`${path()}/partitions`, { sort: "need", ...partitionPager.parameters }),
        ...(settings.open ? [get(`${path()}/settings`)] : []),
      ]),
    ([sizes, history, partitions, inForce]) => {
      details = { sizes, history, partitions, settings: inForce };
      render();
    },
  );

  /** Details are loaded at once when a job has ended. After a new evaluation or a failure they wait for DETAILS_MS. */
  async function updateDetails({ table, listed, job }) {
    const ended = `${listed.jobs.find((other) => !isUnfinished(other))?.id} ${job?.["ended-at"]}`;
    const evaluated = table.evaluation["evaluated-at"];
    const failed = Object.values(details).some((outcome) => outcome?.status === "rejected");
    const outdated = lastDetailsLoad?.evaluated !== evaluated || failed;
    const due = lastDetailsLoad?.ended !== ended || (outdated && Date.now() > lastDetailsLoad.ms + DETAILS_MS);

    if (lastDetailsLoad && (!due || detailsUnderWay > 0)) return;
    lastDetailsLoad = { ended, evaluated, ms: Date.now() };
    detailsUnderWay++;
    await loadDetails();
    detailsUnderWay--;
  }

  const loadStatus = loader(
    async () => {
      // The jobs come first, so that the table is never older than what they say.
      const job = requested && (await get(`/jobs/${requested.id}`).catch(() => null));
      const listed = await get("/jobs", { catalog, table: dotted(name), type: jobType, ...jobPager.parameters });
      return { job, listed, table: await get(path()) };
    },
    (data) => {
      latest = data;
      render();
    },
  );

  const page = {
    title: dotted(name),
    section: "tables",
    content: [content, settings],
    async load() {
      await loadStatus();
      updateDetails(latest); // not awaited, so that a slow catalog does not delay the status
    },
  };
  return page;
}
