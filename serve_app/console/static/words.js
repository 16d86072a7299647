// Messages are written for the command line. Here a flag or a field becomes the label of its control,
// and a command becomes a link to the page that does the same. A command with no page is left as it is.

const PAGES = [
  [/^data import/, "Upload, on Markets", "/markets#upload"],
  [/^data fetch/, "Fetch, on Markets", "/markets#fetch"],
  [/^data group/, "Group, on Markets", "/markets#group"],
  [/^data reseal/, "Reseal, on the market's page", "/markets"],
  [/^data/, "the Markets page", "/markets"],
  [/^(research|evolve|dream)/, "the Evolution page", "/evolution#start"],
  [/^gauntlet/, "the gauntlet, on Pipeline", "/pipeline#judge"],
  [/^(strategies|show|why|promote|export|ceiling|revoke|archive)/, "the strategy's page, on Pipeline", "/pipeline"],
  [/^(approve|approvals|deny)/, "the Approvals page", "/approvals"],
  [/^(crucibles|scheduler)/, "the Crucibles page", "/crucibles"],
  [/^(agents|spawn|retire|reset)/, "the Swarm page", "/swarm"],
  [/^mode/, "the mode buttons at the top", "#"],
  [/^resume/, "Resume, at the top", "#"],
];
const FIELDS = { market: "markets", sum: "sum_by", from: "since", to: "until" };
const FLAG = /(?<![\w-])(?:([Pp])ass )?--([a-z][a-z-]*)(?: [A-Z]+\b(?![=/]))?/g;

const element = (tag, textContent, more) => Object.assign(document.createElement(tag), { textContent, ...more });

function labelOf(name, scope) {
  const field = scope.querySelector(`[name="${CSS.escape(name)}"]:not([type=hidden])`);
  const label = field?.closest("fieldset:has(> legend)")?.firstElementChild ?? field?.closest("label");
  if (!label) return null;
  if (scope.ariaBusy) field.closest("details")?.setAttribute("open", "");
  const text = [...label.childNodes].find((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  return `“${text.data.trim().split(/[:;]/)[0]}”`;
}

function renamed(text, scope) {
  return text.replace("--day-first or --month-first", "--day-first").replace(FLAG, (_, pass, flag) => {
    const name = flag.replaceAll("-", "_"), verb = { P: "Use ", p: "use " }[pass] ?? "";
    return verb + (labelOf(name, scope) ?? labelOf(FIELDS[name] ?? name, scope) ?? `“${flag.replaceAll("-", " ")}”`);
  });
}

// The nodes for a message. `scope` holds the controls that it may name.
export function inPageWords(message, scope) {
  const named = message.replace(/^[a-z_]+(?=(\.\d+)? is )/, (name) => labelOf(name, scope) ?? name);
  const parts = named.replace(/ See \/docs for the fields\./, "").split("`");
  const pageOf = (code = "") => code.startsWith("forven ") && PAGES.find(([command]) => command.test(code.slice(7)));
  return parts.map((part, index) => {
    if (index % 2 === 0) {
      const text = renamed(part, scope);
      return pageOf(parts[index + 1]) ? text.replace(/\bRun $/, "Use ").replace(/\brun $/, "use ") : text;
    }
    const page = pageOf(part);
    if (page) return element("a", page[1], { href: page[2] });
    return part.startsWith("--") ? renamed(part, scope) : element("code", part);
  });
}

// For what the server marked with the `prose` macro. `data-about` selects the controls that it speaks of.
export function reword(page, scope = page) {
  for (const said of page.querySelectorAll("[data-prose]")) {
    const text = [...said.childNodes].map((node) => (node.tagName ? `\`${node.textContent}\`` : node.data)).join("");
    const about = said.closest("[data-about]")?.dataset.about;
    said.replaceChildren(...inPageWords(text, about ? page.querySelector(about) : scope));
  }
  return page;
}
