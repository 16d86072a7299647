// Keeps the page current by fetching it again and changing only what differs, so that scroll, focus,
// selections and typed text stay where they are. An element with `data-keep` owns its children.

import { drawCharts } from "./charts.js";
import { reword } from "./words.js";

const OURS = new Set(["open", "aria-busy"]);
let asked = 0, shown = 0, etag = "";

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const { name, value } of fresh.attributes) {
    if (!OURS.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of old.getAttributeNames()) {
    if (!OURS.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  if (!old.matches(".chart")) patchChildren(old, fresh);
}

// What was typed or chosen in one control must never pass to another, so all of these make its identity.
const IDENTITY = ["id", "name", "value", "data-call", "data-keep"];

function key(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const named = node.control ?? node; // a label is known by its control
  return JSON.stringify([node.nodeName, node.matches(".chart"), ...IDENTITY.map((name) => named.getAttribute(name))]);
}

function patchChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  // An element that is moved loses its focus and scroll, so text is moved around the elements instead.
  for (const [kept] of pairs) if (kept?.nodeType === Node.TEXT_NODE && !kept.data.trim()) kept.remove();
  let place = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node);
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

async function fetchPage(url, headers = {}) {
  const response = await fetch(url, { headers, cache: "no-store", signal: AbortSignal.timeout(30_000) });
  if (response.redirected) location.assign(response.url); // the sign-in has ended
  const text = await response.text();
  return [response, reword(new DOMParser().parseFromString(text, "text/html"))];
}

export async function refresh() {
  const turn = ++asked;
  try {
    const [response, page] = await fetchPage(location.href, { "if-none-match": etag });
    if (turn < shown || response.redirected) return;
    shown = turn;
    // Every answer of the console's own has a tag, even a refusal, and that too carries the control strip.
    const tag = response.headers.get("etag");
    if (tag && response.status !== 304) {
      etag = tag;
      document.title = page.title;
      patch(document.body, page.body);
      settle();
    }
    document.documentElement.classList.toggle("stale", !tag);
  } catch {
    document.documentElement.classList.add("stale");
  }
}

// Parts that take a backtest to draw are fetched once, after the rest is on screen.
async function fill(part) {
  const url = part.dataset.load;
  delete part.dataset.load;
  try {
    const [, page] = await fetchPage(url);
    part.replaceChildren(...(page.querySelector("#refusal") ?? page.body).childNodes);
    drawCharts();
  } catch {
    part.textContent = "This part could not be fetched. Reload the page.";
  }
}

function settle() {
  document.querySelectorAll("[data-load]").forEach(fill);
  drawCharts();
}

export function goLive() {
  const again = () => setTimeout(async () => {
    if (!document.hidden) await refresh();
    again();
  }, 1000 * document.body.dataset.every);
  reword(document);
  settle();
  if (!document.body.dataset.every) return;
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  again();
}
