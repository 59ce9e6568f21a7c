// Draws api/status and api/history. Whatever comes from them enters the page as text nodes only.

const POLL_MS = 2000;
const PAGE_ROWS = 50;
const TONES = {
  streaming: "good", running: "good", done: "good", loaded: "good", equal: "good", mended: "good",
  loading: "busy", indexing: "busy", exported: "busy", starting: "busy",
  "held up": "warn", stopped: "warn", behind: "warn",
  failed: "bad", abended: "bad", different: "bad", offline: "bad",
};
const COLUMNS = {
  name: "Table", group: "Group", state: "State", rows_loaded: "Rows loaded", inserts: "Inserts",
  updates: "Updates", deletes: "Deletes", truncates: "Truncates", discards: "Discards", coerced: "Coerced",
};
const TEXT_COLUMNS = ["name", "group", "state"];
const ALARMING_COLUMNS = ["discards", "coerced"];

const view = { seconds: 600, sort: "name", descending: false, page: 0, pointer: null };
let status, history, latest, updatedAt;

// Elements

const $ = id => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined) element.setAttribute(name, value);
  element.append(...children.flat().filter(child => child));
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const pill = (state, text = state) => html("span", { class: `pill ${TONES[state] ?? "idle"}` }, text);
const muted = (...text) => html("p", { class: "muted" }, ...text);
// It wraps between a URL's parts.
const address = url => muted(...url.split(/(?<=@)|(?<![:/])(?=[/?])/).map(part => [part, html("wbr", {})]));

// Leaves what has not changed, so that selected text and the focus survive.
function show(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

// Numbers

const count = new Intl.NumberFormat("en").format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = fraction => `${Math.floor(fraction * 100)}%`;
const sum = (items, ...keys) => items.reduce((n, item) => keys.reduce((m, key) => m + (item[key] ?? 0), n), 0);
const changes = items => sum(items, "inserts", "updates", "deletes", "truncates");
const clock = (time, seconds) =>
  new Date(time * 1000).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });

function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  if (seconds > 0 && seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= n) ?? [1, "s"];
  return `${+(seconds / length).toFixed(1)} ${unit}`;
}

// Notices

// A message's "hint:" lines are its fixes, and `this` is a command.
function notice(tone, title, message) {
  const marked = text => text.split(/`([^`\n]+)`/).map((part, i) => i % 2 ? html("code", {}, part) : part);
  const paragraphs = message.split(/\n(?=hint: |EXTRACT |REPLICAT )/).map(text => text.startsWith("hint: ")
    ? html("p", {}, html("b", {}, "Fix: "), marked(text.slice(6))) : html("p", {}, marked(text)));
  return html("section", { class: `card notice ${tone}` }, html("h2", {}, title), paragraphs);
}

function statusNotices() {
  const verify = status.last_verify, dropped = status.dropped_tables;
  const ended = status.cut_over_at && !status.way_back;
  const list = names => names.join(", ").replaceAll("\n", " "); // no name may begin a hint
  const more = verify?.differing_tables - verify?.names.length;
  return [
    status.error && notice("bad", "Replication has failed", status.error),
    status.warning && notice("warn", "Warning", status.warning),
    ...status.groups.filter(group => status.pipeline && (group.error || group.warning))
      .map(group => notice(group.error ? "bad" : "warn", group.name, group.error ?? group.warning)),
    status.pipeline && status.state === "stopped" && !ended && notice("warn", "Stopped",
      "Do not leave it so: the source's log grows meanwhile, or expires.\n" +
      "hint: resume with `lockstep sync`, or finish with `lockstep teardown`"),
    verify?.result === "different" && notice("bad", "The last verify found differences",
      `In ${list(verify.names)}${more ? ` and ${count(more)} more` : ""}.\n` +
      "hint: `lockstep verify` shows the rows, and `lockstep verify --repair` mends them"),
    dropped.length && notice("warn", "Dropped on the source", `The target still has ${list(dropped)}.`),
    status.cut_over_at && notice("busy", "Cut over",
      `At ${status.cut_over_at}.${ended ? "" : " This pipeline is the way back."}`),
  ].filter(item => item);
}

// Figures and stages

function flows() {
  const has = test => status.groups.some(test);
  return [
    (status.pipeline || has(group => group.kind === "replicat") || !has(group => group.kind === "extract")) &&
      { key: "applied", tone: "good" },
    has(group => group.kind === "extract" && !group.task) && { key: "captured", tone: "other" },
    // Only while there is a load, which dwarfs the rest.
    (status.state === "loading" || latest.points.slice(-5).some(point => point.loaded)) &&
      { key: "loaded", tone: "busy" },
  ].filter(flow => flow);
}

function drawFigures() {
  const figure = (title, value, note, tone) => html("div", { class: "card" },
    html("h2", { class: "muted" }, title), html("strong", { class: tone }, value), muted(note));
  const key = status.state === "loading" ? "loaded" : flows()[0]?.key ?? "applied";
  const recent = latest.points.filter(point => point.time >= latest.now - 5 * latest.step);
  const verify = status.last_verify;
  show($("figures"), [
    figure("Lag", duration(status.lag_seconds), status.pipeline ? "behind the source" : "of the slowest group"),
    figure("Throughput", `${brief(sum(recent, key) / (recent.length || 1))}/s`,
      `${key === "loaded" ? "rows" : "changes"} ${key}`),
    figure("Log on the source", size(status.retained_bytes), `and ${size(status.trail_bytes)} of trail here`),
    !verify ? figure("Last verify", "None", status.pipeline ? "run lockstep verify" : "recorded for sync only", "idle")
      : figure("Last verify", verify.result[0].toUpperCase() + verify.result.slice(1),
        `${verify.partial ? "only " : ""}${counted(verify.tables, "table")}, ${brief(verify.rows)} rows, ` +
        `${duration(Math.max(latest.now - verify.time, 0))} ago`, TONES[verify.result]),
  ]);
}

function drawStages() {
  const stage = (title, state, ...details) =>
    html("li", {}, html("div", { class: "bar" }, html("h3", {}, title), state && pill(state)), details);
  const groups = status.groups.map(group => stage(group.name,
    group.warning && group.state === "running" ? "held up" : group.state,
    muted(group.task ? `${group.kind}, initial load` : `${group.kind}, lag ${duration(group.lag_seconds)}`),
    muted(counted(changes([group]), group.task ? "row" : "change"))));
  $("stages-title").textContent = status.groups.length && !status.pipeline ? "Groups" : "Pipeline";
  $("stages").className = groups.length ? "groups" : "";
  if (!status.pipeline) {
    const why = status.state === "loading" ? "Checking both databases." : "This home has no pipeline and no groups.";
    return show($("stages"), groups.length ? groups : [stage("Nothing yet", null, muted(why))]);
  }
  const states = Object.fromEntries(status.stages.map(({ name, state }) => [name, state]));
  const tables = status.tables.filter(table => !table.group);
  const loaded = tables.filter(table => ["loaded", "streaming"].includes(table.state)).length;
  show($("stages"), [
    stage("Source", null, address(status.source)),
    stage("Capture", states.capture, muted(`CSN ${status.captured_csn}`)),
    stage("Load", states.load,
      muted(`${count(loaded)} of ${counted(tables.length, "table")}`),
      muted(`${brief(sum(tables, "rows_loaded"))} rows` + (states.load === "done" ? "" : `, ${percent(status.load_progress)}`)),
      states.load !== "done" && html("progress", { value: status.load_progress, "aria-label": "Load" })),
    stage("Apply", states.apply, muted(`CSN ${status.applied_csn}`), muted(counted(changes(tables), "change"))),
    stage("Target", null, address(status.target)),
    ...groups,
  ]);
}

// Charts

// The least of 1, 2, 4, 6, 10, 20... units that holds the value.
function roundUp(value, unit = 1) {
  const power = unit * 10 ** Math.floor(Math.log10(value / unit));
  return power * [1, 2, 4, 6, 10].find(factor => factor * power >= value * 0.9999);
}

function drawChart(figure, title, series, format, ceiling) {
  const canvas = figure.querySelector("svg"), box = canvas.getBoundingClientRect();
  const [left, right, top, bottom] = [52, box.width - 2, 12, box.height - 22];
  const { points, now, step } = history;
  // A young history fills the width, rather than a sliver of it.
  const span = Math.min(view.seconds, Math.max(now - (points[0]?.time ?? now), view.seconds / 10));
  const most = ceiling(Math.max(0, ...points.flatMap(point => series.map(({ key }) => point[key]))));
  const x = time => Math.max(left, right - (now - time) / span * (right - left));
  const y = value => bottom - value / most * (bottom - top);

  const runs = []; // with a gap where samples are missing
  points.forEach((point, i) =>
    i && point.time - points[i - 1].time <= 4 * step ? runs.at(-1).push(point) : runs.push([point]));
  const distance = point => Math.abs(x(point.time) - (view.pointer.x - box.left));
  const pointed = view.pointer?.figure === figure && points.length &&
    points.reduce((a, b) => distance(a) <= distance(b) ? a : b);
  canvas.replaceChildren(
    ...[0, most / 2, most].flatMap(value => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value))]),
    ...["start", "middle", "end"].map((anchor, i) => svg("text",
      { x: left + (right - left) * i / 2, y: bottom + 17, "text-anchor": anchor },
      clock(now - span * (1 - i / 2), span < 900))),
    ...series.flatMap(({ key, tone }) => runs.map(run => {
      const d = `M${run.map(point => `${x(point.time)},${y(point[key])}`).join("L")}`;
      return svg("g", { class: tone },
        svg("path", { class: "area", d: `${d}V${bottom}H${x(run[0].time)}Z` }),
        svg("path", { class: "curve", d: `${d}h0` }));
    })),
    ...pointed ? [svg("line", { class: "cursor", x1: x(pointed.time), x2: x(pointed.time), y1: top, y2: bottom })] : []);
  show(figure.querySelector("figcaption"), [
    html("h3", {}, pointed ? `${title} at ${clock(pointed.time, true)}` : title),
    ...series.map(({ key, tone }) =>
      html("span", { class: `pill ${tone}` }, pointed ? `${key} ${format(pointed[key])}` : key))]);
}

function drawCharts() {
  if (!history) return;
  drawChart($("lag-chart"), "Worst lag", [{ key: "lag", tone: "busy" }], duration,
    most => roundUp(Math.max(most, 0.1), [86400, 3600, 60].find(unit => most >= unit)));
  drawChart($("rate-chart"), "Rows a second", flows(), brief, most => roundUp(Math.max(most, 10)));
}

// Tables

const collate = new Intl.Collator("en", { numeric: true }).compare;

function cell(table, key) {
  const value = table[key];
  if (key === "state") {
    const idle = !table.group && ["stopped", "failed"].includes(status.state);
    return html("td", { class: "text" }, value === "loading" && !idle
      ? [pill(value, `loading ${percent(table.load_progress)}`), html("progress", { value: table.load_progress })]
      : pill(idle && ["loading", "indexing", "streaming"].includes(value) ? "stopped" : value));
  }
  if (TEXT_COLUMNS.includes(key)) return html("td", { class: "text" }, value);
  const style = !value ? "zero" : ALARMING_COLUMNS.includes(key) ? "warn" : undefined;
  return html("td", { class: style }, value === undefined ? "" : count(value));
}

function drawTables() {
  const words = $("filter").value.toLowerCase().split(/\s+/);
  const tables = status.tables.filter(table => {
    const text = TEXT_COLUMNS.map(key => table[key]).join(" ").toLowerCase();
    return words.every(word => text.includes(word));
  });
  const { sort, descending } = view;
  tables.sort((a, b) => (descending ? -1 : 1) *
    (TEXT_COLUMNS.includes(sort) ? collate(a[sort] ?? "", b[sort] ?? "") : (a[sort] ?? 0) - (b[sort] ?? 0)));
  const pages = Math.ceil(tables.length / PAGE_ROWS) || 1;
  view.page = Math.min(view.page, pages - 1);
  const first = view.page * PAGE_ROWS, shown = tables.slice(first, first + PAGE_ROWS);

  const keys = [];
  for (const heading of $("columns").children) {
    const key = heading.dataset.key, rare = key === "truncates" || key === "coerced";
    heading.hidden = !status.tables.some(table => rare ? table[key] : key in table);
    heading.ariaSort = key !== sort ? null : descending ? "descending" : "ascending";
    if (!heading.hidden) keys.push(key);
  }
  show($("tables"), shown.map(table => html("tr", {}, keys.map(key => cell(table, key)))));
  $("range").textContent = tables.length
    ? `${count(first + 1)}–${count(first + shown.length)} of ${count(tables.length)}`
    : status.tables.length ? "No table matches." : "No tables yet.";
  $("previous").disabled = view.page === 0;
  $("next").disabled = view.page === pages - 1;
  $("next").parentElement.hidden = pages === 1;
}

// Polling

function drawState(state) {
  $("state").className = `pill ${TONES[state] ?? "idle"}`;
  if ($("state").textContent !== state) $("state").textContent = state;
  document.title = `${state} · lockstep`;
}

// A CSN may have more digits than a JavaScript number.
async function get(path) {
  const url = new URL(path, location.origin + location.pathname); // without a login, which fetch refuses
  const response = await fetch(url, { signal: AbortSignal.timeout(15000) });
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim(), { cause: "refused" });
  return JSON.parse(text.replace(/([{,]"\w*csn":)(\d+)/g, '$1"$2"'));
}

async function refresh() {
  const main = document.querySelector("main");
  let trouble;
  try {
    status = await get("api/status");
    latest = await get("api/history");
    history = view.seconds === 600 ? latest : await get(`api/history?seconds=${view.seconds}`);
    updatedAt = Date.now() / 1000;
  } catch (error) {
    trouble = error.cause === "refused" ? notice("bad", "The status cannot be read", error.message)
      : notice("idle", "lockstep does not answer", "It has stopped, or cannot be reached. This page keeps trying.\n" +
        "hint: `lockstep status` says how it ended");
  }
  main.hidden = !history;
  main.classList.toggle("stale", Boolean(trouble));
  show($("notices"), [...status ? statusNotices() : [], ...trouble ? [trouble] : []]);
  drawState(trouble && status?.state !== "failed" ? "offline"
    : status.warning && ["loading", "streaming"].includes(status.state) ? "held up" : status.state);
  if (!history) return;
  $("updated").textContent = `as of ${clock(updatedAt, true)}`;
  drawFigures();
  drawStages();
  drawCharts();
  drawTables();
}

function change(changed) {
  Object.assign(view, changed);
  drawTables();
}

for (const [key, title] of Object.entries(COLUMNS)) {
  const text = TEXT_COLUMNS.includes(key), button = html("button", {}, title);
  button.onclick = () => change({ sort: key, descending: view.sort === key ? !view.descending : !text, page: 0 });
  $("columns").append(html("th", { scope: "col", class: text ? "text" : undefined, "data-key": key }, button));
}
$("filter").oninput = () => change({ page: 0 });
$("previous").onclick = () => change({ page: view.page - 1 });
$("next").onclick = () => change({ page: view.page + 1 });
for (const button of $("spans").children)
  button.onclick = () => {
    for (const other of $("spans").children) other.ariaPressed = other === button;
    view.seconds = Number(button.value);
    refresh();
  };
for (const figure of document.querySelectorAll("figure"))
  figure.onpointermove = figure.onpointerdown = figure.onpointerleave = event => {
    view.pointer = event.type === "pointerleave" ? null : { figure, x: event.clientX };
    drawCharts();
  };
onresize = drawCharts;

for (;;) {
  await refresh().catch(reportError);
  await new Promise(resume => setTimeout(resume, POLL_MS));
}
