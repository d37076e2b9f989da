// The theme, the keyboard and refreshing. Every page and form also works without this.
(() => {
  const root = document.documentElement;
  // This runs before the first paint, so a dark page never flashes white.
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  function switchTheme() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const wanted = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    if (wanted === system) {
      delete root.dataset.theme;
      localStorage.removeItem("theme");
    } else {
      root.dataset.theme = localStorage.theme = wanted;
    }
    dispatchEvent(new Event("cellwatch:theme"));
  }

  // Each live part as the server last sent it, since drawing its charts changes it.
  const sent = new Map();
  const focusable = (part) => [...part.querySelectorAll("a[href], button, summary")];
  const identity = (element) => element.href ?? element.textContent;

  function replace(part, fresh) {
    const focused = part.contains(document.activeElement) && identity(document.activeElement);
    sent.set(part.id, fresh.innerHTML);
    for (const plot of part.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
    part.replaceChildren(...fresh.childNodes);
    if (focused) focusable(part).find((element) => identity(element) === focused)?.focus({ preventScroll: true });
  }

  const isBeingEdited = (part) =>
    [...part.querySelectorAll("input:not([type=hidden]), select")].some(
      (field) => field === document.activeElement || field.value !== (field.defaultValue ?? field.value),
    );

  async function refresh() {
    let reached = false;
    try {
      const reply = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30_000) });
      if (reply.redirected) return location.reload(); // The session has ended.
      if (!reply.ok) return;
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      document.title = page.title;
      for (const part of document.querySelectorAll("[data-live]")) {
        const fresh = page.getElementById(part.id);
        if (fresh && fresh.innerHTML !== sent.get(part.id) && !isBeingEdited(part)) replace(part, fresh);
      }
      reached = true;
      dispatchEvent(new Event("cellwatch:refresh"));
    } catch (error) {
      console.info("Cannot refresh", error);
    } finally {
      document.getElementById("stale").hidden = reached;
    }
  }

  async function keepFresh(seconds) {
    addEventListener("visibilitychange", () => document.hidden || refresh());
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
      if (!document.hidden) await refresh();
    }
  }

  // Parsing has ended by then, and the deferred script that draws the charts has yet to run.
  document.addEventListener("readystatechange", () => {
    if (document.readyState !== "interactive") return;
    for (const part of document.querySelectorAll("[data-live]")) sent.set(part.id, part.innerHTML);
    document.getElementById("theme").addEventListener("click", switchTheme);
    if (document.body.dataset.refresh) keepFresh(Number(document.body.dataset.refresh));
  });

  addEventListener("keydown", (event) => {
    const search = document.getElementById("search");
    if (search && event.key === "/" && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      search.focus();
    }
  });
})();
