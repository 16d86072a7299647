// The server stores each step of a turn before telling of it. So only the words still arriving are drawn
// here, and every other event just has the page fetched again.

import { attempt, call } from "./actions.js";
import { refresh } from "./live.js";

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}

async function send(form, draft) {
  const box = form.elements.text, user_text = box.value, arriving = document.getElementById("arriving");
  const thread = await (await call("POST /api/deepdive/threads", { strategy_id: form.dataset.strategy })).json();
  const response = await call(`POST /api/deepdive/threads/${thread.id}/send`, { user_text });
  if (box.value === user_text) box.value = "";
  sessionStorage.setItem(draft, box.value);
  history.replaceState(null, "", location.pathname); // from any older page of messages, to the newest
  arriving.closest(".transcript").scrollTop = 0; // its end, since it is laid out in reverse
  try {
    for await (const event of events(response)) {
      if (event.type === "assistant_token") {
        arriving.append(event.text);
        continue;
      }
      await refresh();
      arriving.replaceChildren();
      if (event.type === "error") throw new Error(event.message);
      if (event.type === "done") return;
    }
  } catch (error) {
    if (!(error instanceof TypeError)) throw error; // which is how a browser says that the line broke
  } finally {
    arriving.replaceChildren();
  }
  throw new Error("The connection broke. The transcript will show the reply, or say that the turn was cut off.");
}

export function bindChat() {
  const form = document.getElementById("chat");
  if (!form) return;
  const box = form.elements.text, draft = `draft ${form.dataset.strategy}`;
  box.value = sessionStorage.getItem(draft) ?? "";
  box.addEventListener("input", () => sessionStorage.setItem(draft, box.value));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, () => send(form, draft));
  });
}
