// A form with `data-call` sends its fields to the HTTP API, and shows the answer beside its control.

import { drawCharts } from "./charts.js";
import { refresh } from "./live.js";
import { inPageWords, reword } from "./words.js";

export async function call(route, body) {
  const [method, path] = route.split(" ");
  const request = body instanceof FormData
    ? { method, body }
    : { method, body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server did not answer, so this may or may not have been done.");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  // The server says what real money is at stake, and only a person's typed answer is sent back.
  const confirmation = failure.code === "unconfirmed" && !body.confirmation && prompt(failure.detail);
  if (confirmation) return call(route, { ...body, confirmation });
  throw new Error(failure.detail ?? `The server answered ${response.status}.`);
}

function show(output, tone, message, scope) {
  output.className = tone;
  output.replaceChildren(...(message ? inPageWords(message, scope) : []));
}

// Runs one thing at a time for a form. `work` returns or throws what to say, or returns a tone and that.
export async function attempt(form, work) {
  if (form.ariaBusy) return;
  const output = form.querySelector("output");
  form.ariaBusy = "true";
  show(output, "", "");
  try {
    const said = await work();
    show(output, ...(Array.isArray(said) ? said : ["ok", said]), form);
  } catch (error) {
    show(output, "bad", error.message, form);
  } finally {
    form.ariaBusy = null;
  }
}

// An empty field is left out, so that the API's default holds.
function filled(form) {
  return [...form.elements].filter((field) => field.name && field.value && (field.type !== "checkbox" || field.checked));
}

function asJson(form, button) {
  const body = JSON.parse(button?.dataset.send ?? "{}");
  for (const field of filled(form)) {
    const { list } = field.dataset;
    if (list === undefined) body[field.name] = field.type === "number" ? field.valueAsNumber : field.value;
    else (body[field.name] ??= []).push(...(list === "words" ? field.value.match(/[^\s,]+/g) ?? [] : [field.value]));
  }
  return body;
}

function asUpload(form) {
  const body = new FormData();
  for (const field of filled(form)) for (const value of field.files ?? [field.value]) body.append(field.name, value);
  return body;
}

function quote(template, answer, spell) {
  return template.replace(/\{([\w.]+)\}/g, (_, path) => spell(path.split(".").reduce((at, name) => at?.[name], answer) ?? ""));
}

const inWords = (joint) => (value) => (Array.isArray(value) ? value.join(joint) : value.toLocaleString("en"));

async function draw(response, place, form) {
  place.replaceChildren(...new DOMParser().parseFromString(await response.text(), "text/html").body.childNodes);
  reword(place, form);
  drawCharts();
}

// The console's own rendering of what the call would do. It resolves to whether the person goes on.
async function previewed(route, body, form) {
  const dialog = document.getElementById("preview");
  await draw(await call(route, body), dialog, form);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  return dialog.returnValue === "yes";
}

// A box's text outlives the page until its call has succeeded. So do all the fields of a job, which can still fail.
const draftOf = (field) => `draft ${location.pathname} ${field.form.dataset.call} ${field.name}`;
const keep = (field) => sessionStorage.setItem(draftOf(field), field.value);
const typed = (within) => within.querySelectorAll("[data-call] :is(textarea, input:is(:not([type]), [type=text], [type=number], [type=date]))");

async function submit(form, button) {
  const { call: route, ask, preview, then, done } = { ...form.dataset, ...button?.dataset };
  const unticked = form.querySelector("fieldset[data-required]:not(:has(:checked)) > legend");
  if (unticked) throw new Error(`Tick at least one under “${unticked.textContent}”.`);
  const body = form.querySelector("[type=file]") ? asUpload(form) : asJson(form, button);
  if (ask && !confirm(quote(ask, body, inWords(", ")))) return;
  if (preview && !(await previewed(preview, body, form))) return;
  const result = route.includes(" /api/") ? null : document.getElementById("result");
  result?.replaceChildren(); // An earlier file's verdict must not stand under this one's refusal.
  const response = await call(route.replace(/\{(\w+)\}/, (_, name) => taken(body, name)), body);
  if (result) return draw(response, result, form);
  const answer = await response.json();
  for (const field of typed(form)) {
    if (response.status === 202) keep(field);
    else sessionStorage.removeItem(draftOf(field));
  }
  const warnings = answer.warnings ?? [];
  const said = [warnings.length ? "warn" : "ok", [quote(done ?? "", answer, inWords(" ")), ...warnings].join(" ").trim()];
  if (then) {
    sessionStorage.setItem("said", JSON.stringify(said));
    return leave(quote(then, answer, encodeURIComponent));
  }
  form.reset();
  await refresh();
  // A halt or a lower ceiling holds even when it cannot close everything, and that must not look like success.
  if (answer.remaining?.length) throw new Error(`Done, but not all is closed. ${answer.remaining.join(" ")}`);
  form.closest(":popover-open")?.hidePopover();
  return said;
}

// A field that a route names in its path is not also in its body.
function taken(body, name) {
  const value = body[name];
  delete body[name];
  return encodeURIComponent(value);
}

// The form stays busy until this page has gone, so that a second press starts nothing.
function leave(address) {
  location.assign(address);
  return new Promise((back) => addEventListener("pageshow", () => back(""), { once: true }));
}

export function bindActions() {
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.call) return;
    event.preventDefault();
    attempt(event.target, () => submit(event.target, event.submitter));
  });
  // A quick call has ended before the second click of a double click, or the repeat of a held key.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
  });
  document.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter" && event.target.matches("form :is(button, input)")) event.preventDefault();
  });
  document.addEventListener("input", ({ target }) => {
    if (target.matches("[data-call] textarea")) keep(target);
  });
  for (const field of typed(document)) {
    const draft = sessionStorage.getItem(draftOf(field));
    if (draft) field.value = draft;
  }
  const said = JSON.parse(sessionStorage.getItem("said")), output = document.getElementById("said");
  sessionStorage.removeItem("said");
  if (said && output) show(output, ...said, document);
}
