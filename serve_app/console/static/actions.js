// A form with `data-call` sends its fields to the HTTP API, and shows the answer beside its control.

import { refresh } from "./live.js";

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

// Runs one thing at a time for a form. What `work` returns or throws is shown as text.
export async function attempt(form, work) {
  if (form.ariaBusy) return;
  const show = (className, textContent) => Object.assign(form.querySelector("output"), { className, textContent });
  form.ariaBusy = "true";
  show("", "");
  try {
    show("ok", (await work()) ?? "");
  } catch (error) {
    show("bad", error.message);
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
    if ("list" in field.dataset) (body[field.name] ??= []).push(field.value);
    else body[field.name] = field.type === "number" ? field.valueAsNumber : field.value;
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

const inWords = (value) => (Array.isArray(value) ? value.join(" ") : value.toLocaleString("en"));

async function submit(form, button) {
  const { ask, then, done } = form.dataset;
  if (ask && !confirm(ask)) return;
  const body = form.querySelector("[type=file]") ? asUpload(form) : asJson(form, button);
  const answer = await (await call(button?.dataset.call ?? form.dataset.call, body)).json();
  if (then) return location.assign(quote(then, answer, encodeURIComponent));
  form.reset();
  await refresh();
  // A halt or a lower ceiling holds even when it cannot close everything, and that must not look like success.
  if (answer.remaining?.length) throw new Error(`Done, but not all is closed. ${answer.remaining.join(" ")}`);
  form.closest(":popover-open")?.hidePopover();
  return done && quote(done, answer, inWords).trim();
}

export function bindActions() {
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.call) return;
    event.preventDefault();
    attempt(event.target, () => submit(event.target, event.submitter));
  });
}
