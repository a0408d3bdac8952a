// Keeps a page current: asks for it again, and replaces the parts that have changed.
"use strict";

const RETRY_AFTER = 1000, GIVE_UP_AFTER = 5000;
const main = document.querySelector("main"), notice = document.getElementById("connection");
const partsOf = (element) => new Map([...element.children].map((part) => [part.dataset.part, part]));
const sourcesOf = (parts) => new Map([...parts].map(([name, part]) => [name, part.outerHTML]));
let sources = sourcesOf(partsOf(main)), tag = "", pressed = false;

// A link that is replaced between the press and the release would not be followed.
addEventListener("pointerdown", () => (pressed = true));
for (const event of ["pointerup", "pointercancel", "blur", "contextmenu"]) addEventListener(event, () => (pressed = false));

function replaceKeepingPlace(old, fresh) {
  const pairs = (selector) => [...old.querySelectorAll(selector)].map((it, n) => [it, fresh.querySelectorAll(selector)[n]]);
  const scrolled = pairs(".scroll").map(([was, now]) => [was.scrollLeft, was === document.activeElement, now]);
  const opened = pairs("details").map(([was, now]) => [was.open, now]);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  old.replaceWith(fresh);
  for (const [open, now] of opened) if (now) now.open = open;
  for (const [left, hadFocus, now] of scrolled) {
    if (now) now.scrollLeft = left;
    if (now && hadFocus) now.focus({ preventScroll: true });
  }
  if (focused) {
    const key = (it) => it.dataset.key ?? it.getAttribute("href") ?? it.textContent;
    [...fresh.querySelectorAll("a, button, summary")].find((it) => key(it) === key(focused))?.focus({ preventScroll: true });
  }
}

function show(page) {
  const next = page.querySelector("main"), fresh = partsOf(next), old = partsOf(main), freshSources = sourcesOf(fresh);
  for (const [name, part] of old) if (!fresh.has(name)) part.remove();
  let previous = null;
  for (const [name, part] of fresh) {
    const unchanged = freshSources.get(name) === sources.get(name);
    if (!old.has(name)) previous ? previous.after(part) : main.prepend(part);
    else if (!unchanged) replaceKeepingPlace(old.get(name), part);
    previous = unchanged ? old.get(name) : part;
  }
  sources = freshSources;
  main.dataset.refresh = next.dataset.refresh;
  document.title = page.title;
}

function say(text) {
  if (notice.textContent !== text) notice.textContent = text;
}

async function refresh() {
  const stale = "What you see may be out of date. Trying again…";
  try {
    const reply = await fetch(location.href, { headers: { "If-None-Match": tag }, signal: AbortSignal.timeout(GIVE_UP_AFTER) });
    if (reply.status !== 304) {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (reply.status >= 500) {
        say(`${page.getElementById("problem")?.textContent ?? "The dashboard's server failed."} ${stale}`);
        return RETRY_AFTER;
      }
      if (!pressed) {
        show(page);
        tag = reply.headers.get("ETag") ?? "";
      }
    }
    say("");
    return Number(main.dataset.refresh);
  } catch {
    say(`Disconnected: drillyard ui does not answer. ${stale}`);
    return RETRY_AFTER;
  }
}

async function keepCurrent(wait) {
  while (wait) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (!document.hidden) wait = await refresh();
  }
}

keepCurrent(Number(main.dataset.refresh));
