// Shows the page that the address names, and keeps it current.
//
// A page has a `title`, the `section` of the menu that it is in, and its `content`. It may have `load`, which is
// called now and then, and more often while the page is `busy`. It may also have `leave`, which is called when
// another page replaces it. Nothing is polled while the tab is hidden. Opening an address only ever reads.

import { token } from "./api.js";
import { show } from "./dom.js";
import { followLink } from "./links.js";
import { fleetPage } from "./page-fleet.js";
import { jobPage } from "./page-job.js";
import { jobsPage } from "./page-jobs.js";
import { queryPage } from "./page-query.js";
import { signInPage } from "./page-sign-in.js";
import { tablePage } from "./page-table.js";
import { notice } from "./widgets.js";

const PAGES = new Map(Object.entries({ table: tablePage, jobs: jobsPage, job: jobPage, query: queryPage }));
const POLL_MS = 5000;
const BUSY_POLL_MS = 1000;

const main = document.querySelector("main");
const problem = document.getElementById("problem");
const signOut = document.getElementById("sign-out");
let current;
let timer;

function report(error) {
  const stale = main.classList.toggle("stale", Boolean(error));
  show(problem, stale && notice("bad", `${error.message}. Trying again…`));
}

async function load() {
  const page = current;
  let failure;

  clearTimeout(timer);
  if (!page.load) return;
  await page.load().catch((error) => {
    failure = error;
  });
  if (page !== current) return;
  const needsAnotherToken = failure?.status === 401 || (failure?.status === 403 && token.get());

  if (needsAnotherToken) {
    const refusal = token.get() && failure.message;

    token.forget();
    display(signInPage(refusal, navigate));
    main.querySelector("input").focus();
    return;
  }
  report(failure);
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(load, page.busy ? BUSY_POLL_MS : POLL_MS);
}

function display(page) {
  current?.leave?.();
  current = page;
  document.title = `${page.title} · Sinter`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.section === page.section ? "page" : null;
  }
  signOut.hidden = !token.get();
  report(null);
  main.replaceChildren(...[page.content].flat());
  load();
}

function navigate() {
  const { page, parameters } = followLink();
  display((PAGES.get(page) ?? fleetPage)(parameters));
}

function focusSearch(event) {
  const search = main.querySelector("input[type=search]");

  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.select();
}

signOut.onclick = () => {
  token.forget();
  navigate();
};
addEventListener("hashchange", navigate);
addEventListener("refresh", load);
addEventListener("keydown", focusSearch);
document.addEventListener("visibilitychange", () => document.hidden || load());
navigate();
