import { $, ask, button, count, doing, element, onSubmit, quoted, save } from "./common.js";

const SHOWN_CHARACTERS = 420;
const SHOWN_LESSONS = 200;
let info;
let asked; // The parameters of the last search.
let searches = 0; // Searches are numbered, so that a late reply to an earlier one is ignored.

export async function start(first) {
  info = first;
  $("search").hidden = $("taught").hidden = false;
  $("query").focus();
  onSubmit("search", () => {
    const filters = $("where").value.split(";").filter((each) => each.trim());
    asked = new URLSearchParams([["q", $("query").value], ...filters.map((each) => ["where", each])]);
    asked.set("ignore_case", "true");
    doing("Searching…", search);
  });
  $("query").oninput = nameOldQuery;
  $("taught").ontoggle = () => $("taught").open && doing("Loading…", refresh);
  await refresh();
  return info.documents ? "" : "This index is empty. Fill it with: lljax index sync INDEX FOLDER";
}

async function search() {
  const thisSearch = ++searches;
  const query = asked.get("q");
  const hits = await ask(`search?${asked}`).catch((error) => {
    if (thisSearch !== searches) return;
    $("results").replaceChildren();
    throw error;
  });
  if (thisSearch !== searches) return;
  $("results").replaceChildren(...hits.map((hit) => card(hit, query)));
  nameOldQuery();
  const none = `No document matches.${asked.has("where") ? " Check the filter's keys and values." : ""}`;
  return hits.length ? `${count(hits.length, "document")}, the best first.` : none;
}

// Once the box holds another query, each button says which one it would teach.
function nameOldQuery() {
  for (const note of $("results").querySelectorAll(".teaches")) note.hidden = note.query === $("query").value;
}

function card(hit, query) {
  const place = [hit.id, hit.lines && `lines ${hit.lines.join("–")}`, hit.page && `page ${hit.page}`];
  const facts = Object.entries(hit.metadata).map(([key, value]) => `${key}=${value}`.slice(0, 80));
  const title = [...new Set([hit.title || hit.id, hit.heading].filter(Boolean))].join(" › ");
  const teach = () =>
    change("teach", { query, id: hit.id }, "the lesson", `Taught: ${hit.id} comes first for ${quoted(query)}.`);
  return element(
    "li",
    { className: "card" },
    element("h2", {}, title),
    element("p", { className: "quiet" }, [...place, ...facts].filter(Boolean).join(" · ")),
    element("p", {}, ...excerpt(hit.passage, query)),
    element(
      "div",
      { className: "row" },
      button("Open", () => open(hit)),
      !info.read_only && button("This answers it", teach),
    ),
    !info.read_only &&
      element("p", { className: "quiet teaches", query }, `This teaches the earlier query, ${quoted(query)}.`),
  );
}

// Returns the part of a passage that has most of the query's longer words, with those highlighted.
function excerpt(passage, query) {
  const words = new Set(query.toLowerCase().match(/[\p{L}\p{N}]{4,}/gu));
  for (const asking of ["what", "when", "where", "which", "does", "should"]) words.delete(asking);
  const pattern = new RegExp(`(${[...words].join("|") || "(?!)"})`, "giu");
  const text = passage.replace(/\s+/g, " ");
  const starts = [0, ...[...text.matchAll(/[.?!] /g)].map((end) => end.index + 2)];
  const parts = starts.map((at) => text.slice(at, at + SHOWN_CHARACTERS));
  const found = parts.map((part) => new Set(part.toLowerCase().match(pattern)).size);
  const best = found.indexOf(Math.max(...found));
  const shown = (best ? "… " : "") + parts[best] + (text.length > starts[best] + SHOWN_CHARACTERS ? "…" : "");
  return shown.split(pattern).map((piece, n) => (n % 2 ? element("mark", {}, piece) : piece));
}

const open = (hit) =>
  doing("Opening…", async () => {
    const { title, text } = await ask(`document?${new URLSearchParams({ id: hit.id })}`);
    // The server counts code points, and JavaScript UTF-16 units. The text may have changed since.
    const start = [...text.slice(0, 2 * hit.start)].slice(0, hit.start).join("").length;
    const at = text.startsWith(hit.passage, start) ? start : text.indexOf(hit.passage);
    const mark = element("mark", {}, hit.passage);
    $("document-title").textContent = title || hit.id;
    $("document-text").replaceChildren(
      ...(at < 0 ? [text] : [text.slice(0, at), mark, text.slice(at + hit.passage.length)]),
    );
    $("document").showModal();
    mark.scrollIntoView({ block: "center" });
  });

const change = (path, lesson, kind, done) =>
  save({
    path,
    body: lesson,
    what: `${kind} ${quoted(lesson.query)} → ${lesson.id}`,
    verdict: () => done,
    async update() {
      await Promise.all([refresh(), asked && search()]);
      if (document.activeElement !== document.body) return; // The user has gone on.
      (path === "teach" ? $("results").querySelector("button") : $("lesson-count"))?.focus();
    },
  });

async function refresh() {
  const [now, lessons] = await Promise.all([ask("info"), ask("lessons")]);
  $("about").textContent = count(now.documents, "document") + (info.read_only ? " · read-only" : "");
  const which = lessons.length > SHOWN_LESSONS ? `, of which the latest ${SHOWN_LESSONS}` : "";
  $("lesson-count").textContent = count(lessons.length, "lesson") + which;
  $("lessons").replaceChildren(...lessons.slice(-SHOWN_LESSONS).reverse().map(lesson));
}

const lesson = ({ query, id, is_missing }) =>
  element(
    "li",
    { className: "row" },
    element("span", { className: "grow" }, `${query} → ${id}${is_missing ? " (missing)" : ""}`),
    !info.read_only &&
      button("Undo", () => change("unteach", { query, id }, "the undoing of", `Undone: ${quoted(query)} → ${id}.`)),
  );
