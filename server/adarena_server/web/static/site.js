// What all pages share: the theme, live updates, and finding a page in a one-file report.

const main = document.querySelector("main");
let stopGame = null;

function localiseTimes(page) {
  const { format } = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
  for (const time of page.querySelectorAll("time")) time.textContent = format(new Date(time.dateTime));
}

function startPage() {
  localiseTimes(document);
  stopGame?.();
  const page = main.querySelector("[data-game]");
  stopGame = page && startGame(page);
}

function offerThemes() {
  const { style } = document.documentElement;
  document.querySelector("#theme").onclick = () => {
    const dark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = style.colorScheme = dark ? "light" : "dark";
  };
  style.colorScheme = localStorage.theme ?? "";
}

/** Make `old` read as `fresh` by changing only what differs, so focus and scrolling stay put. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const alike = old.nodeName === fresh.nodeName && old.childNodes.length === fresh.childNodes.length;
  if (!alike || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  [...fresh.childNodes].forEach((child, index) => patch(old.childNodes[index], child));
}

/** A page that changes says how many seconds it keeps. */
function refreshLater() {
  const seconds = main.firstElementChild.dataset.refresh;
  if (seconds) setTimeout(refresh, 1000 * seconds);
}

async function refresh() {
  const stale = document.querySelector("#stale");
  if (!document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
      if (response.ok) {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        localiseTimes(page);
        patch(main.firstElementChild, page.querySelector("main").firstElementChild);
      }
      stale.hidden = response.ok;
    } catch {
      stale.hidden = false;
    }
  }
  refreshLater();
}

function openReportPage() {
  const pages = [...document.querySelectorAll("template[data-page]")];
  const page = pages.find(({ dataset }) => dataset.page === location.hash) ?? pages[0];
  main.replaceChildren(page.content.cloneNode(true));
  const included = new Set(pages.map(({ dataset }) => dataset.page));
  for (const link of main.querySelectorAll("a")) {
    if (!included.has(link.getAttribute("href"))) link.removeAttribute("href");
  }
  scrollTo(0, 0);
  startPage();
}

if (document.querySelector("template[data-page]")) {
  addEventListener("hashchange", openReportPage);
  openReportPage();
} else {
  startPage();
  refreshLater();
}
offerThemes();
