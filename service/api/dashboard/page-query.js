// The query box. An address can fill it in, and never runs it.

import { get, request } from "./api.js";
import { h, show } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { remember } from "./links.js";
import { readResult } from "./query-result.js";
import { button, empty, grid, notice } from "./widgets.js";

const NUMERIC = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/;
const MAX_CELL_CHARACTERS = 2000;
const DOWNLOAD_MS = 60_000;

function cell(value) {
  if (value === null) return h("span.detail", "NULL");
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}…` : text;
}

function describeResult({ rows, total, stats }) {
  if (!stats) return `The first ${plural(rows.length, "row")} of a larger result.`;
  const read = stats["data-files-read"] ?? 0;
  const files = read + (stats["data-files-skipped"] ?? 0);

  return [
    `${plural(total, "row")} in ${duration(stats.seconds * 1000)}`,
    total > rows.length && `; the first ${count(rows.length)} are shown`,
    `. Read ${count(read)} of ${plural(files, "data file")}, and ${plural(stats["wal-rows-read"] ?? 0, "unflushed row")}.`,
    stats["wal-rows-held"] > 0 && ` Left out: ${plural(stats["wal-rows-held"], "held row")}.`,
  ];
}

function resultCard(result) {
  const columns = result.columns.map(({ name, type }, index) => ({
    title: [h("bdi", name), h("span.type", type)],
    kind: NUMERIC.test(type) ? "code number" : "code",
    cell: (row) => cell(row[index]),
  }));
  return h(
    "section.card.result",
    { "aria-label": "Result" },
    h("p.detail", describeResult(result)),
    grid(columns, result.rows),
  );
}

async function save(response) {
  const href = URL.createObjectURL(await response.blob());

  h("a", { href, download: "result.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
  return empty("The result is saved as result.csv.");
}

export function queryPage({ sql = "", catalog = "default" }) {
  const editor = h(
    "textarea",
    { rows: 7, spellcheck: "false", "aria-label": "SQL", placeholder: "SELECT count(*) FROM sales.orders" },
    sql,
  );
  const catalogs = h("select", { "aria-label": "Catalog" });
  const controls = h("div.buttons");
  const output = h("div");
  let running = null;

  function renderControls() {
    show(
      controls,
      button("Download CSV", download, { disabled: running !== null }),
      running ? button("Stop", () => running?.abort()) : button("Run", runAndShow, { class: "primary" }),
    );
  }

  async function run(accept, present, options) {
    if (running || !editor.value.trim()) return;
    const body = { sql: editor.value, catalog: catalogs.value || catalog };

    running = new AbortController();
    remember(body);
    renderControls();
    output.replaceChildren(empty("Running…"));
    try {
      const response = await request("/query", { body: { ...body, ...options }, accept, signal: running.signal });

      output.replaceChildren(await present(response));
    } catch (error) {
      const cause =
        error instanceof TypeError ? "The result was cut short. Sinter's log has the cause." : error.message;
      output.replaceChildren(running.signal.aborted ? empty("Stopped.") : notice("bad.code", cause));
    }
    running = null;
    renderControls();
  }

  const runAndShow = () => run("application/json", async (response) => resultCard(await readResult(response)));

  const download = () => run("text/csv", save, { "for-spreadsheet": true });

  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runAndShow();
  };
  renderControls();
  const hint = h("span.detail", "One SELECT, over tables and their unflushed rows. Ctrl+Enter runs it.");

  return {
    title: "Query",
    section: "query",
    content: [
      h("div.heading", h("h1", "Query")),
      h("section.card", editor, h("div.toolbar", catalogs, hint, controls)),
      output,
    ],
    async load() {
      const names = (await get("/catalogs", { limit: 1000 })).catalogs.map(({ name }) => name);

      show(
        catalogs,
        names.map((name) => h("option", { selected: name === catalog, "data-key": name, value: name }, name)),
      );
    },
    leave: () => running?.abort(),
  };
}
