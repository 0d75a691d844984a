// A browser restores the scroll position before the views have their data, and never restores the focus.

const PATIENCE_MS = 10_000;

const focusable = (main) => [...main.querySelectorAll("a, button, input, select, summary")];
const identity = (element) => element.id || element.getAttribute("href") || element.ariaLabel || element.textContent;

export function keepPlaceOnReload(main) {
  addEventListener("pagehide", () => {
    const focus = focusable(main).includes(document.activeElement) ? identity(document.activeElement) : null;
    sessionStorage.setItem("place", JSON.stringify({ hash: location.hash, top: scrollY, focus }));
  });
  const place = JSON.parse(sessionStorage.getItem("place"));
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  if (!isReload || place?.hash !== location.hash) return;

  const growth = new ResizeObserver(() => {
    focusable(main).find((each) => identity(each) === place.focus)?.focus({ preventScroll: true });
    scrollTo(0, place.top);
  });
  growth.observe(main);
  const stop = () => growth.disconnect();
  for (const event of ["keydown", "pointerdown", "wheel", "hashchange"]) addEventListener(event, stop, { once: true });
  setTimeout(stop, PATIENCE_MS);
}
