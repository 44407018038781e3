// What buttons do: asking, calling the API, and saying how it went.

import { catalogPath, post, tablePath } from "./api.js";
import { h, show } from "./dom.js";
import { button, field, notice, pauseText, select } from "./widgets.js";

const TOAST_MS = 8000;
const PAUSE_LENGTHS = [
  ["1h", "1 hour"],
  ["12h", "12 hours"],
  ["1d", "1 day"],
  ["7d", "7 days"],
  ["", "until it is resumed"],
];

let toastTimer;

export function toast(tone, text) {
  const area = document.getElementById("toast");

  show(area, h(`p.${tone}`, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(area), TOAST_MS);
}

/** Has the current page load its data again. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** A click handler. It ignores clicks while `work` runs, and shows a failure. */
export const action = (work) => async (event) => {
  const control = event.currentTarget;

  // By the second click of a double click, another button may have moved under the pointer.
  if (control.working || event.detail > 1) return;
  control.working = true;
  try {
    await work();
  } catch (error) {
    toast("bad", error.message);
  }
  control.working = false;
  refresh();
};

/** Resolves to the chosen label, or to "" if the dialog is dismissed. Enter makes the first choice. */
export function ask(title, content, ...choices) {
  const buttons = choices.map((label, index) => h("button", { value: label, class: index === 0 && "primary" }, label));
  const dismiss = button("Close", () => dialog.close());
  const form = h("form", { method: "dialog" }, h("h2", title), content, h("div.buttons", buttons, dismiss));
  const dialog = h("dialog", { "aria-label": title }, form);

  document.querySelector("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** Pauses whatever has this path in the API: everything, a catalog or a table. */
export async function pause(path, subject) {
  const length = select("For", PAUSE_LENGTHS, "1h");
  const reason = h("input", { maxlength: 250, placeholder: "optional" });
  const cancel = h("input", { type: "checkbox" });
  const content = [
    h("p.detail", "Automatic jobs wait. Flushes go on, and so do jobs that are asked for."),
    field("For", length),
    field("Reason", reason),
    h("label.check", cancel, "Also cancel the jobs that are queued or running"),
  ];

  if (!(await ask(`Pause ${subject}`, content, "Pause"))) return;
  await post(`${path}/pause`, {
    for: length.value || undefined,
    reason: reason.value || undefined,
    "cancel-running": cancel.checked,
  });
}

/** What each scope of a pause is called, and its path in the API. `name` is a table's, or has just a catalog. */
const SCOPES = {
  table: (name) => ({ subject: "This table", object: "this table", path: tablePath(name) }),
  catalog: ({ catalog }) => ({
    subject: `Catalog ${catalog}`,
    object: `catalog ${catalog}`,
    path: catalogPath(catalog),
  }),
  everything: () => ({ subject: "Everything", object: "everything", path: "" }),
};

/** One pause, with the button that lifts it and no other. `stillPaused` resolves to those that then remain. */
export function pauseNotice(details, name, stillPaused = (reply) => reply.pauses) {
  const { subject, object, path } = SCOPES[details.scope](name);

  async function resume() {
    const remaining = await stillPaused(await post(`${path}/resume`));
    const others = remaining.map(({ scope }) => SCOPES[scope](name).object).join(" and ");

    if (others) toast("warn", `The pause of ${object} is lifted. Jobs still wait for the pause of ${others}.`);
    else toast("good", `The pause of ${object} is lifted.`);
  }

  return notice("warn", pauseText(`${subject} is`, details), button(`Resume ${object}`, action(resume)));
}
