// The parts that pages are made of.

import { h } from "./dom.js";
import { count, relative } from "./format.js";
import { tableLink } from "./links.js";

const TONES = {
  pending: "warn",
  queued: "warn",
  paused: "warn",
  problems: "warn",
  running: "busy",
  blocked: "bad",
  failed: "bad",
  held: "bad",
  succeeded: "good",
};

export const badge = (word) => h(`span.badge.${TONES[word] ?? "plain"}`, word);

export const when = (time) => time && h("time", { datetime: time, title: time }, relative(time));

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);

export const chip = (label, pressed, onclick) =>
  h("button.chip", { type: "button", "aria-pressed": String(pressed), onclick }, label);

export const notice = (tone, content, ...buttons) => h(`div.notice.${tone}`, h("p", content), buttons);

export const empty = (text) => h("p.empty", text);

export const tile = (label, value, detail) =>
  h("div.tile", h("span.label", label), h("strong", value), h("span.detail", detail));

export const card = (title, ...content) => h("section.card", { "aria-label": title }, h("h2", title), content);

export const field = (label, control) => h("label.field", h("span", label), control);

/** `options` are pairs of a value and its label. */
export function select(label, options, chosen, onchange) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === (chosen ?? "") }, text));
  return h("select", { "aria-label": label, onchange: onchange && ((event) => onchange(event.target.value)) }, items);
}

export function healthTone(health) {
  if (health >= 80) return "good";
  return health >= 50 ? "warn" : "bad";
}

export const isEvaluated = (table) => table.evaluation["reason-code"] !== "not-evaluated";

export function health(table) {
  if (!isEvaluated(table)) return "–";
  const bar = h("progress", { max: 100, value: table.health, "aria-hidden": "true" });
  return h(`span.health.${healthTone(table.health)}`, bar, h("span", table.health));
}

export const tableBadges = (table) =>
  h(
    "span.badges",
    badge(table.status),
    table.paused && badge("paused"),
    !table.managed && badge("observed"),
    table.wal.held && badge("held"),
    table.problems.length > 0 && badge("problems"),
  );

export const qualifiedName = ({ catalog, namespace, table }) => [
  h("bdi.qualifier", `${[catalog, ...namespace].join(".")}.`),
  h("bdi", table),
];

export const tableName = (table) => h("a.name", { href: tableLink(table) }, qualifiedName(table));

export const pauseText = (subject, { until, reason }) => [
  `${subject} paused`,
  reason && [": ", h("bdi", reason)],
  until ? [". The pause ends ", when(until), "."] : ".",
];

/** A column has a `title`, a function for its `cell`, and may have the class `kind` and the order `sorted`. */
export function grid(columns, rows, keyOf) {
  const header = columns.map(({ title, kind, sorted }) => h("th", { class: kind, "aria-sort": sorted }, title));
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": keyOf?.(row) },
      columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row))),
    ),
  );
  return h("div.scroll", h("table", h("thead", h("tr", header)), h("tbody", body)));
}

/** Pairs of a name and a value. Those without a value are left out. */
export const facts = (pairs) =>
  h(
    "dl",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** Steps through a list by its page tokens. */
export class Pager {
  #tokens = [];

  constructor(limit, onchange) {
    this.limit = limit;
    this.onchange = onchange;
  }

  get parameters() {
    return { limit: this.limit, "page-token": this.#tokens.at(-1) };
  }

  reset() {
    this.#tokens = [];
  }

  /** `total` is how many items there are, where that is known. */
  controls(page, total) {
    const next = page["next-page-token"];
    const before = this.#tokens;
    const goTo = (tokens) => () => {
      this.#tokens = tokens;
      this.onchange();
    };

    if (!next && before.length === 0) return null;
    return h(
      "div.pager",
      `Page ${count(before.length + 1)}${total ? ` of ${count(Math.ceil(total / this.limit))}` : ""}`,
      button("Previous", goTo(before.slice(0, -1)), { disabled: before.length === 0 }),
      button("Next", goTo([...before, next]), { disabled: !next }),
    );
  }
}
