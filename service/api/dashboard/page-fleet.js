// All tables. The server searches, sorts and pages them, so the browser holds one page however many there are.

import { action, pause, pauseNotice, refresh } from "./actions.js";
import { get, loader } from "./api.js";
import { healthChart } from "./charts.js";
import { h, show } from "./dom.js";
import { count, plural, size } from "./format.js";
import { remember, tableLink } from "./links.js";
import {
  button,
  card,
  chip,
  empty,
  grid,
  health,
  notice,
  Pager,
  tableBadges,
  tableName,
  tile,
  when,
} from "./widgets.js";

const TYPING_MS = 120;
const MAX_STUCK_SHOWN = 5;

/** Held rows may be those of a table that is gone, so only the log lists them. */
async function loadOverview() {
  const [summary, catalogs] = await Promise.all([get("/summary"), get("/catalogs", { limit: 1000 })]);
  const backlog = summary.wal["held-rows"] > 0 ? (await get("/wal", { limit: 10000 })).tables : [];

  return { summary, catalogs, held: backlog.filter((table) => table.held) };
}

function notices({ summary, catalogs, held }) {
  const ofCatalog = ({ name, paused, pause: details, "discovery-error": error }) => [
    error && notice("bad", `Catalog ${name} cannot be listed: ${error}`),
    paused && pauseNotice({ ...details, scope: "catalog" }, { catalog: name }),
  ];
  const ofHeld = (table) =>
    notice("bad", [tableName(table), ` has ${plural(table.rows, "row")} that cannot be flushed: ${table.held.reason}`]);

  return [
    summary.wal.error && notice("bad", `No rows are accepted until a restart: ${summary.wal.error}`),
    catalogs.paused && pauseNotice({ ...catalogs.pause, scope: "everything" }),
    catalogs.catalogs.map(ofCatalog),
    held.slice(0, MAX_STUCK_SHOWN).map(ofHeld),
    held.length > MAX_STUCK_SHOWN && notice("bad", `In all, ${count(held.length)} tables have such rows.`),
  ];
}

function totals({ tables, wal, ...summary }, catalogCount) {
  const { blocked, pending } = tables["by-status"];
  const oldest = wal["oldest-row-at"];

  return h(
    "div.tiles",
    tile("Tables", count(tables.count), `in ${plural(catalogCount, "catalog")}`),
    tile("Data files", count(tables["data-files"]), `and ${plural(tables["delete-files"], "delete file")}`),
    tile("Size", size(tables.bytes), "of the current snapshots"),
    tile("Unfinished jobs", count(summary["unfinished-jobs"]), `${plural(summary["busy-workers"], "worker")} busy`),
    tile("Unflushed rows", count(wal.rows), oldest ? ["the oldest came ", when(oldest)] : "the log is empty"),
    tile("Blocked tables", count(blocked), `and ${count(pending)} pending`),
  );
}

function columns(sort, sortBy) {
  const sortable = (label, key, direction) => ({
    title: button(label, () => sortBy(key)),
    sorted: sort === key && direction,
  });

  return [
    { ...sortable("Table", "name", "ascending"), cell: tableName },
    { ...sortable("Health", "health", "ascending"), cell: health },
    { title: "Status", cell: tableBadges },
    { ...sortable("Data files", "data-files", "descending"), kind: "number", cell: (t) => count(t["data-files"]) },
    { ...sortable("Size", "bytes", "descending"), kind: "number", cell: (table) => size(table.bytes) },
    { title: "Unflushed", kind: "number", cell: (table) => table.wal.rows > 0 && count(table.wal.rows) },
    { title: "Why", kind: "prose detail", cell: (table) => table["refresh-error"] ?? table.evaluation.reason },
  ];
}

export function fleetPage({ search, status, catalog, sort = "health" }) {
  const filters = { search, status, catalog, sort };
  const pager = new Pager(50, refresh);
  const [heading, alerts, overview, choices, list] = ["heading", "stack", "pair", "choices", "list"].map((name) =>
    h(`div.${name}`),
  );
  let typing;

  function filter(change) {
    remember(Object.assign(filters, change));
    pager.reset();
    refresh();
  }

  const searchBox = h("input", {
    type: "search",
    value: search,
    placeholder: "Search tables ( / )",
    "aria-label": "Search tables",
    spellcheck: "false",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => searchBox.isConnected && filter({ search: searchBox.value }), TYPING_MS);
    },
  });

  function renderChoices({ count: all, "by-status": byStatus }, catalogs) {
    const choice = (key, value, label, amount) =>
      chip([label, h("span.detail", ` ${count(amount)}`)], (filters[key] ?? "") === value, () =>
        filter({ [key]: filters[key] === value ? "" : value }),
      );

    show(
      choices,
      choice("status", "", "all", all),
      Object.entries(byStatus).map(([name, amount]) => choice("status", name, name, amount)),
      (catalogs.length > 1 || filters.catalog) && [
        h("span.divider"),
        catalogs.map(({ name, "known-tables": amount }) => choice("catalog", name, name, amount)),
      ],
    );
  }

  function renderList(found, known) {
    const nothing = known
      ? "No table matches."
      : "Sinter knows no table yet. It finds them by listing its catalogs, and through commit events.";
    const sortBy = (key) => filter({ sort: key });

    show(
      list,
      found.tables.length > 0 ? grid(columns(filters.sort, sortBy), found.tables, tableLink) : empty(nothing),
      pager.controls(found),
    );
  }

  function render([service, found]) {
    const { summary, catalogs } = service;
    const pauseAll = action(() => pause("", "everything"));

    show(
      heading,
      h("h1", "Tables"),
      h("span.detail", `Sinter ${summary.version}`),
      !catalogs.paused && button("Pause everything…", pauseAll),
    );
    show(alerts, notices(service));
    show(
      overview,
      totals(summary, catalogs.catalogs.length),
      card("Tables by health", healthChart(summary.tables["by-health"])),
    );
    renderChoices(summary.tables, catalogs.catalogs);
    renderList(found, summary.tables.count > 0);
  }

  return {
    title: "Tables",
    section: "tables",
    content: [
      heading,
      alerts,
      overview,
      h("section.card", { "aria-label": "Tables" }, h("div.toolbar", searchBox, choices), list),
    ],
    load: loader(() => Promise.all([loadOverview(), get("/tables", { ...filters, ...pager.parameters })]), render),
  };
}
